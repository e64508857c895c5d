"""Stops a search once nearly all of the wanted items are known to be found.

Callaghan and Müller-Hansen 2020 test recall on a random sample of what is unread. Here that test is sequential:
a likelihood ratio over the random draws, which by Ville's inequality may be looked at after every one. Draws may
alternate with the strategy's picks in any way, and nothing is assumed of the ranking.
"""

import math
import textwrap
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from alloop.data.dataset import Id
from alloop.errors import counted
from alloop.loop.labelled import LabelledPool
from alloop.loop.query import Batch, unasked_inputs
from alloop.loop.setup import Setup
from alloop.seeds import stream
from alloop.signals.batch import class_task
from alloop.store import draws
from alloop.store.draws import Draw
from alloop.store.records import Asked
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.strategies.relevance import wanted_class
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName

CONFIDENCE = 0.95

# These bear on how soon the test succeeds, and not on its validity. Chosen on seven of Cohen's drug reviews.
_DRY_SHARE = 0.1  # of what is unread: so many picks in a row without a find start the draws
_DRY_PICKS = 40  # and so many after a draw's find
_LIKELY_MISSED = 0.015  # of those found, which is what the test bets on


class Sample(NamedTuple):
    """For each random draw in turn."""

    is_wanted: np.ndarray
    populations: np.ndarray
    found_before: np.ndarray  # the wanted inputs that were no longer among its population


def log_likelihood(sample: Sample, total: int) -> float:
    """Of the sample, if the pool holds so many wanted inputs."""
    return _log_chance(sample, (total - sample.found_before) / sample.populations)


def _log_chance(sample: Sample, chances: np.ndarray) -> float:
    chances = chances.clip(1e-12, 1 - 1e-12)
    return float(np.log(np.where(sample.is_wanted, chances, 1 - chances)).sum())


def _log_bet(sample: Sample) -> float:
    """The sample's probability if few were missed: a geometric number, learnt from the earlier draws."""
    stay_undrawn = 1 - 1 / sample.populations
    undrawn = np.cumprod(np.concatenate([[1], stay_undrawn[:-1]]))
    earlier_finds = np.cumsum(sample.is_wanted) - sample.is_wanted
    expected = np.maximum(0.5, _LIKELY_MISSED * sample.found_before)
    left = (1 + earlier_finds) * undrawn / (1 / expected + 1 - undrawn)
    return _log_chance(sample, np.minimum(0.5, left / sample.populations))


def rules_out(sample: Sample, total: int) -> bool:
    """Whether the pool is unlikely to hold this many wanted inputs, or more."""
    if not len(sample.is_wanted):
        return False
    likelihood = log_likelihood(sample, total)
    # It is concave, so once it falls, more are less likely still.
    if log_likelihood(sample, total + 1) > likelihood:
        return False
    return _log_bet(sample) - likelihood >= -math.log(1 - CONFIDENCE)


@dataclass(frozen=True)
class Search:
    """Where a run's search stands. Identical inputs count once, and a skipped one counts as not wanted."""

    wanted: ClassName
    found: int
    unread: int
    skipped: int
    sample: Sample

    def has_reached(self, recall: float) -> bool:
        too_many = math.floor(self.found / recall + 1e-9) + 1
        return self.found + self.unread < too_many or rules_out(self.sample, too_many)


def search(store: Store) -> Search | None:
    """From the store alone. None unless the run's strategy wants a class."""
    wanted = _wanted(store)
    if wanted is None:
        return None
    task = store.task()
    with store.state() as state:
        finds = [id for id in state.answers if _is_find(state, task, id, wanted)]
        read = np.array([state.items[id].content for id in state.answers], np.uint64)
        unread = len(np.setdiff1d(store.pool_digests(), read))
        found = len({state.items[id].content for id in finds})
        return Search(
            wanted,
            found,
            unread,
            len(state.answers) - state.labelled,
            _sample(state, draws.read(store), finds),
        )


def statement(store: Store) -> str | None:
    """What a search that has reached its recall promises, and how."""
    target = store.get("settings").get("recall")
    found = search(store)
    if target is None or found is None or not found.has_reached(target):
        return None
    drawn = found.sample.is_wanted
    distinct = counted(found.found, "distinct item that was", "distinct items that were")
    verb = "is" if found.found == 1 else "are"
    unread = counted(found.unread, "item is", "items are")
    skipped = counted(found.skipped, "was", "were")
    wanted = counted(drawn.sum(), "of them was", "of them were")
    text = (
        f"With {CONFIDENCE:.0%} confidence, the {distinct} labelled {found.wanted} {verb} "
        f"at least {100 * target:g}% of all such items. {unread} unread, and {skipped} "
        f"skipped, which count as not wanted. {counted(len(drawn), 'item was', 'items were')} drawn at random "
        f"from those that were unread at the time, and {wanted} wanted. A sequential hypergeometric test on "
        "those draws, or the small number of unread items, rules out that more were missed. The given labels "
        "are taken to be right."
    )
    return textwrap.fill(text, 100) + "\n"


def _wanted(store: Store) -> ClassName | None:
    strategy = store.get("settings").get("strategy", {})
    if strategy.get("name") != "relevance" or "function" in strategy:
        return None
    task = class_task(store.task())
    if task.is_removed(strategy["wanted"]):
        return None
    return wanted_class(task, strategy["wanted"])


def _is_find(state: RunState, task: Task, id: Id, wanted: ClassName) -> bool:
    answer = state.answers.get(id)
    return answer is not None and answer.label is not None and wanted in task.classes_in(answer.label)


def _sample(state: RunState, drawn: list[Draw], finds: list[Id]) -> Sample:
    """It ends where an item is still open: that may be a find, and people may put off the hard ones."""
    turn = {id: place for place, id in enumerate(takewhile(state.answers.__contains__, state.asked))}
    drawn = list(takewhile(lambda draw: draw.id in turn, drawn))
    turns = np.array([turn[draw.id] for draw in drawn], int)
    moments = np.array([draw.last_annotation for draw in drawn], int)
    found = {state.items[id].content for id in finds}
    gone_from = dict.fromkeys(found, len(drawn))  # the first draw that could no longer have met each
    for id in state.answers:
        content = state.items[id].content
        if content in found:
            after_asking = np.searchsorted(turns, turn.get(id, len(turn)), side="right")
            after_answering = np.searchsorted(moments, _first_answered(state, id))
            gone_from[content] = min(gone_from[content], int(after_asking), int(after_answering))
    found_before = np.bincount(np.fromiter(gone_from.values(), int), minlength=len(drawn) + 1).cumsum()
    return Sample(
        np.array([state.items[draw.id].content in found for draw in drawn], bool),
        np.array([draw.population for draw in drawn], int),
        found_before[: len(drawn)],
    )


def _first_answered(state: RunState, id: Id) -> int:
    return min(own[0].seq for own in state.ballots[id].given.values())


def wants_draws(store: Store, setup: Setup) -> bool:
    """Whether the strategy has run dry, so that the next query is to be random."""
    wanted = _wanted(store)
    if setup.settings.recall is None or wanted is None:
        return False
    task = store.task()
    needed = _DRY_PICKS
    with store.state() as state:
        if not draws.read(store):
            needed = max(needed, round(_DRY_SHARE * (len(setup.dataset) - len(state.answers))))
        latest = list(islice((id for id in reversed(state.asked) if id in state.answers), needed))
        return len(latest) == needed and not any(_is_find(state, task, id, wanted) for id in latest)


def draw(setup: Setup, store: Store, pool: LabelledPool, number: int, count: int) -> Batch:
    """The query `number`: distinct inputs, each drawn from all that were never asked or answered."""
    candidates = unasked_inputs(setup.dataset.inputs.digests, ~pool.used, pool.used)
    rows = stream(setup.settings.seed, number, "draws").permutation(candidates)[:count]
    moment = store.last_annotation()
    drawn = [
        Draw(setup.dataset.ids[row], len(candidates) - place, moment)
        for place, row in enumerate(rows.tolist())
    ]
    return Batch([Asked(one.id, number) for one in drawn], partial(draws.add, store, drawn))
