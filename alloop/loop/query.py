"""Selects a query: from rows of the pool to ids, with no label wasted on a copy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from alloop.data.dataset import Id
from alloop.loop.labelled import LabelledPool
from alloop.loop.predictions import predict_rows
from alloop.loop.reserve import reserved
from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.models.priors.prior import Coverage
from alloop.seeds import derive, stream
from alloop.signals.recorded import Untrained
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import SignalSource
from alloop.store.records import Asked
from alloop.strategies.auto import form_for
from alloop.strategies.base import MOST_CANDIDATES
from alloop.strategies.confidence import Random
from alloop.strategies.engine import Engine
from alloop.strategies.idle import warn_if_set
from alloop.strategies.ranking import Selection, picks_first
from alloop.strategies.relevance import Relevance
from alloop.strategies.requirements import reference_needs
from alloop.tasks.base import Task

_FEWEST_CANDIDATES = 10  # for each pick


class Batch(NamedTuple):
    """A query's items. `record` stores what goes with them, in the transaction that adds them."""

    items: list[Asked]
    record: Callable[[], None] = lambda: None


class QuerySelector:
    """Selects the query of one round. `model` is None before the first label.

    `imminent` are spares that people are likely to be handed before this selection is stored.
    """

    def __init__(
        self,
        setup: Setup,
        task: Task,
        pool: LabelledPool,
        model: Model | None,
        number: int,
        imminent: Sequence[Id] = (),
    ) -> None:
        self._setup = setup
        self._task = task
        self._pool = pool
        self._model = model
        self._number = number
        self._imminent = [setup.dataset.row(id) for id in imminent]
        self._seed = (setup.settings.seed, number)
        self._strategy = setup.settings.strategy
        if model is not None:
            self._strategy = form_for(self._strategy, task)
        self._digests = setup.dataset.inputs.digests

    @property
    def seeks_doubt(self) -> bool:
        """Whether the strategy is after what the model does not know."""
        return not isinstance(self._strategy, Random | Relevance)

    def select(self, count: int, holdout_count: int) -> list[Asked]:
        """`count` unused items, of which `holdout_count` are random ones for measuring.

        A row that was labelled outside the queries may be drawn too, and comes on top, since it costs
        nothing. To pass over it would bias the sample: such rows are often the model's mistakes.
        """
        settings = self._setup.settings
        used = self._pool.used
        is_reserved = reserved(self._digests, self._pool.holdout_share, settings.seed)
        selectable = ~used & ~is_reserved
        rng = stream(*self._seed, "holdout")
        random_rows: list[int] = []
        if is_reserved.any():
            # Near the end of the pool, the reserve fills the query before any copy does.
            unseen = np.setdiff1d(self._digests[selectable], self._digests[used])
            random_rows = self._draw(max(holdout_count, count - len(unseen)), rng)
        count -= int((~used[random_rows]).sum())
        if count > selectable.sum():  # only copies are left
            selectable = ~used
            selectable[random_rows] = False

        items = self._with_suggestions(*self._select_rows(selectable, count))
        for row in random_rows:  # mixed in, and with no suggestion that could sway the answer
            item = Asked(self._setup.dataset.ids[row], self._number, holdout=True)
            items.insert(rng.integers(len(items) + 1), item)
        return items

    def select_among(self, rows: np.ndarray, count: int) -> list[Asked]:
        """Up to `count` of these rows, and never a copy."""
        selectable = np.isin(np.arange(len(self._digests)), rows)
        candidates = unasked_inputs(self._digests, selectable, self._pool.used)
        return self._with_suggestions(*self._best(candidates, count, self._pending()))

    def suggested(self, rows: np.ndarray) -> list[Asked]:
        """These rows, which no strategy chose."""
        return self._with_suggestions(rows, np.full(len(rows), np.nan))

    def spares(self, count: int, random_count: int) -> list[Asked]:
        """What to ask next: `count` picks, then random ones. Fewer near the pool's end, and never a copy.

        They are taken from the front, so the held-out share is spread evenly, in the order of drawing.
        """
        settings = self._setup.settings
        share = self._pool.holdout_share
        rng = stream(*self._seed, "spares", int(self._pool.asked.sum()))
        used = self._pool.used
        selectable = ~used & ~reserved(self._digests, share, settings.seed)
        candidates = unasked_inputs(self._digests, selectable, used)
        rows, scores = self._in_tiers(candidates, count)
        random_rows = rng.permutation(np.setdiff1d(candidates, rows))[:random_count]
        rows = np.concatenate([rows, random_rows])
        items = self._with_suggestions(rows, np.concatenate([scores, np.full(len(random_rows), np.nan)]))
        if share:
            # Near the end of the pool, the reserve fills them up.
            holdout_count = max(int(len(items) * share / (1 - share)), count + random_count - len(items))
            for place, row in enumerate(self._draw(holdout_count, rng)):
                item = Asked(self._setup.dataset.ids[row], self._number, holdout=True)
                items.insert(int(place / share) + rng.integers(int(1 / share)), item)
        return items

    def _in_tiers(self, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Only the front of these picks may be asked, and that of one large batch covers the pool badly.

        So a strategy that covers the pool picks a query's worth, and then as many again as it has each time.
        """
        pending = self._pending()
        size = count
        if self._covers():
            size = self._setup.size_of_query(self._number + 1)
        rows = np.arange(0)
        scores = np.empty(0)
        while len(rows) < min(count, len(candidates)):
            tier = min(max(size, len(rows)), count - len(rows))
            more_rows, more_scores = self._best(np.setdiff1d(candidates, rows), tier, pending + rows.tolist())
            rows = np.concatenate([rows, more_rows])
            scores = np.concatenate([scores, more_scores])
        return rows, scores

    def _covers(self) -> bool:
        """Whether the strategy keeps away from the labelled inputs, and reads none of their labels."""
        needs = reference_needs(self._strategy)
        return bool(needs) and all(need.optional and not need.labels for need in needs)

    def _pending(self) -> list[int]:
        """The rows that are asked, and whose answers the model will learn from. A lone person leaves none."""
        is_pending = self._pool.asked.copy()
        is_pending[self._imminent] = True
        is_pending[list(self._pool.answered)] = False
        is_pending[list(self._pool.drawn.values())] = False
        return np.flatnonzero(is_pending).tolist()

    def _draw(self, count: int, rng: np.random.Generator) -> list[int]:
        """Rows for measuring, of which up to `count` are unused. No two have the same content."""
        pool = self._pool
        is_enrolled = np.isin(self._digests, pool.reserve.contents)
        rows = rng.permutation(np.flatnonzero(is_enrolled & ~pool.asked))
        row_of: dict[int, int] = {}
        for row in rows.tolist():
            content = int(self._digests[row])
            if content not in row_of or pool.used[row]:  # a copy that has its label is free
                row_of[content] = row
        undrawn = [content for content in row_of if content not in pool.drawn]
        drawn = []
        for content in pool.reserve.draws(pool.drawn, undrawn):
            if not count:
                break
            drawn.append(row_of[content])
            if not pool.used[drawn[-1]]:
                count -= 1
        return drawn

    def _select_rows(self, selectable: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and their scores. Copies are candidates only once the other inputs have run out."""
        used = self._pool.used.copy()
        rows = np.arange(0)
        scores = np.empty(0)
        while len(rows) < count:
            candidates = _distinct_rows(self._digests, selectable, used, rows)
            more_rows, more_scores = self._best(candidates, count - len(rows), self._pending())
            rows = np.concatenate([rows, more_rows])
            scores = np.concatenate([scores, more_scores])
            selectable[more_rows] = False
            used[more_rows] = True
        return rows, scores

    def rank(self, candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The candidates and their scores: the best `count` in order, then the others by score."""
        source = self._signal_source()
        if source is None or not len(candidates):
            return candidates, np.full(len(candidates), np.nan)
        candidates, selection = self._selection(source, candidates, min(count, len(candidates)), [])
        order = picks_first(selection.order, np.argsort(-selection.scores, kind="stable"))
        return candidates[order], selection.scores[order]

    def _best(self, candidates: np.ndarray, count: int, pending: list[int]) -> tuple[np.ndarray, np.ndarray]:
        count = min(count, len(candidates))
        if not count:
            return np.arange(0), np.empty(0)
        source = self._signal_source()
        if source is None:
            shuffled = stream(*self._seed, "first").permutation(candidates)
            return shuffled[:count], np.full(count, np.nan)
        coverage = self._coverage(count)
        if coverage is not None:
            candidates = self._thinned(candidates, count, coverage.interest)
            pending = pending + coverage.covered.tolist()
        suspects = self._likely_wrong_guesses(candidates, count)
        rows, scores = self._picks(source, suspects, min(count // 2, len(suspects)), pending)
        others = np.setdiff1d(candidates, rows) if len(rows) else candidates
        more_rows, more_scores = self._picks(source, others, count - len(rows), pending + rows.tolist())
        return np.concatenate([rows, more_rows]), np.concatenate([scores, more_scores])

    def _coverage(self, count: int) -> Coverage | None:
        prior = self._setup.prior
        if prior is None or self._model is None or not self._covers():
            return None
        return prior.coverage(self._task, self._pool.training_set(self._task), count)

    def _thinned(self, candidates: np.ndarray, count: int, interest: np.ndarray) -> np.ndarray:
        """A sample in which each has about that chance to be, so that covering it is worth that much."""
        chances = interest[candidates].clip(1e-9)
        lots = stream(*self._seed, "interest").random(len(candidates)) / chances
        return np.sort(candidates[np.argsort(lots)[: max(_FEWEST_CANDIDATES * count, (lots < 1).sum())]])

    def _likely_wrong_guesses(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """Half of a query goes to these. The other half finds the mistakes that a machine makes throughout."""
        prior = self._setup.prior
        if (
            prior is None
            or self._setup.dataset.guesses is None
            or self._model is None
            or not self.seeks_doubt
        ):
            return candidates[:0]
        sample = np.sort(stream(*self._seed, "guesses").permutation(candidates)[:MOST_CANDIDATES])
        suspicions = prior.suspicions(self._task, self._pool.training_set(self._task), sample)
        if suspicions is None:
            return candidates[:0]
        likeliest = np.argsort(-suspicions, kind="stable")[: max(count, round(suspicions.sum()))]
        return np.sort(sample[likeliest])

    def _picks(
        self, source: SignalSource, candidates: np.ndarray, count: int, pending: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        if not count:
            return np.arange(0), np.empty(0)
        candidates, selection = self._selection(source, candidates, count, pending)
        return candidates[selection.order], selection.scores[selection.order]

    def _selection(
        self, source: SignalSource, candidates: np.ndarray, count: int, pending: list[int]
    ) -> tuple[np.ndarray, Selection]:
        """The candidates that the strategy was shown, which may be a sample, and its choice among them."""
        strategy = self._strategy
        most = strategy.most_candidates()
        if most and len(candidates) > most:
            sample = stream(*self._seed, "candidates").choice(candidates, max(most, count), replace=False)
            candidates = np.sort(sample)
        engine = Engine([strategy], source, self._reference(source, pending), derive(*self._seed, "query"))
        return candidates, engine.select(engine.measure(source, candidates), count)[0].selection

    def _reference(self, source: SignalSource, pending: list[int]) -> ReferenceSet | None:
        """For a strategy that covers the pool, a pending row is as good as labelled."""
        labelled = self._pool.training_set(self._task)
        if pending and self._covers():
            return ReferenceSet(source, np.union1d(labelled.rows, pending), None)
        if not len(labelled.rows):
            return None
        return ReferenceSet(source, labelled.rows, labelled.targets)

    def _signal_source(self) -> SignalSource | None:
        """None where the query can only be random."""
        learner = self._setup.learner
        if self._model is not None:
            return learner.pool_signals(self._model)
        strategy = self._strategy
        if not strategy.chooses_first_query:
            return None
        if learner.embedding is None:
            warn_if_set(strategy, "first_query", "this model has no embedding, so the first query is random.")
            return None
        return Untrained(self._task, learner.embedding, learner.device)

    def _with_suggestions(self, rows: np.ndarray, scores: np.ndarray) -> list[Asked]:
        dataset = self._setup.dataset
        ids = [dataset.ids[row] for row in rows.tolist()]
        if self._model is None or not ids:
            return [Asked(id, self._number) for id in ids]
        predictions, confidences = predict_rows(self._setup, self._model, self._pool, rows)
        columns = zip(ids, scores.tolist(), predictions, confidences, strict=True)
        return [Asked(id, self._number, score, label, confidence) for id, score, label, confidence in columns]


def unasked_inputs(digests: np.ndarray, selectable: np.ndarray, used: np.ndarray) -> np.ndarray:
    """One selectable row for each input of which no row is used."""
    firsts = _first_of_each_content(np.flatnonzero(selectable), digests)
    return firsts[~np.isin(digests[firsts], digests[used])]


def _first_of_each_content(rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    _, firsts = np.unique(digests[rows], return_index=True)
    return rows[np.sort(firsts)]


def _distinct_rows(
    digests: np.ndarray, selectable: np.ndarray, used: np.ndarray, in_query: np.ndarray
) -> np.ndarray:
    """One selectable row for each input: of those never asked, or else of those not in this query."""
    firsts = _first_of_each_content(np.flatnonzero(selectable), digests)
    for avoided in (digests[used], digests[in_query]):
        rows = firsts[~np.isin(digests[firsts], avoided)]
        if len(rows):
            return rows
    return firsts
