"""A run's annotators and how far they agree, in figures and in words. It needs the store alone."""

from collections import Counter
from dataclasses import dataclass

from alloop.data.dataset import Id
from alloop.loop.crowd import agreement, reliability
from alloop.loop.crowd.votes import Estimate, Poll, Votes
from alloop.store import edits, links
from alloop.store.records import Annotator
from alloop.store.run import Store
from alloop.store.state import RunState
from alloop.tasks.base import Task, Trait

FEWEST_SHARED = 20  # items, for a figure to be stated


@dataclass(frozen=True)
class Member:
    name: Annotator
    token: str | None
    is_revoked: bool
    labels: int
    skips: int
    shared: int  # items that someone else voted on too
    reliability: Estimate | None  # a share of right labels or, for numbers, a typical error
    reliability_text: str


@dataclass(frozen=True)
class Team:
    members: list[Member]
    agreement: Estimate | None
    agreement_text: str
    shared: int  # items
    overlap: float
    disputed: int  # items that wait for the owner


def read_team(store: Store) -> Team:
    with store.state() as state:
        task = store.task()
        tokens = links.tokens(store)
        overlap = store.get("settings").get("overlap", 0.0)
        names = _names(state, tokens)
        answers = {name: list(state.answers_by.get(name, {}).values()) for name in names}
        polls = [Poll.read(state, id) for id in state.ballots if _is_comparable(state, id)]
        disputed = len(state.disputed)
    polls = [poll.of_people() for poll in polls]
    shared = Votes.of(poll for poll in polls if len(poll.votes) > 1)
    counts = Counter(voter.annotator for poll in shared.polls for voter in poll.votes)
    overruled = Counter(
        voter.annotator
        for poll in polls
        for voter, label in poll.votes.items()
        if poll.ruling is not None and label != poll.ruling
    )
    estimates = _reliabilities(task, shared, counts)
    members = []
    for name in names:
        estimate = estimates.get(name)
        text = _reliability_text(task, shared, estimate, counts[name])
        if name is not None and overruled[name]:
            text += f" The owner has overruled {overruled[name]:,} of their labels."
        skips = sum(answer.label is None for answer in answers[name])
        token = None if name is None else tokens.get(name)
        is_revoked = name in tokens and token is None
        labels = len(answers[name]) - skips
        members.append(Member(name, token, is_revoked, labels, skips, counts[name], estimate, text))
    has_overlapped = bool(overlap) or any(query.settings.get("overlap") for query in store.queries())
    alpha = _alpha(task, shared, has_overlapped)
    return Team(
        members,
        alpha,
        _agreement_text(task, alpha, len(shared.polls), overlap),
        len(shared.polls),
        overlap,
        disputed,
    )


def _is_comparable(state: RunState, id: Id) -> bool:
    """Whether several people answered, and about the same content."""
    given = state.ballots[id].given
    if len(given) < 2:
        return False
    return len({edits.precedes_edit(state, own[-1]) for own in given.values()}) == 1


def _names(state: RunState, tokens: dict[str, str | None]) -> list[Annotator]:
    """The owner if they have answered, those who were invited, and then any others."""
    answering = [name for name, answers in state.answers_by.items() if answers]
    owner = [name for name in answering if name is None]
    return list(dict.fromkeys([*owner, *tokens, *answering]))


def _alpha(task: Task, shared: Votes, has_overlapped: bool) -> Estimate | None:
    if len(shared.polls) < FEWEST_SHARED:
        return None
    if has_overlapped and Trait.CLASSES in task.traits:
        # A third person is asked only where two differ, and counting such votes would bias the figure.
        shared = Votes.of(poll.first_two() for poll in shared.polls)
    return agreement.alpha(task, shared)


def _agreement_text(task: Task, alpha: Estimate | None, items: int, overlap: float) -> str:
    if items < FEWEST_SHARED:
        text = f"Not known yet: that takes {FEWEST_SHARED} items with two people's labels, and has {items}."
        if not overlap:
            text += " Set overlap to send a share of the items to two people."
        return text
    if alpha is None:
        return (
            f"Not known: the {items:,} shared items were all given one label, so chance would agree as well."
        )
    strictness = ""
    if Trait.DENSE in task.traits:
        strictness = " Two labels agree only if they are the same throughout."
    return (
        f"Krippendorff's alpha is {alpha.value:.2f} (95% interval {alpha.low:.2f} to {alpha.high:.2f}) on {items:,} "
        "shared items, where 1 is full agreement and 0 is chance. Chosen items are the hard ones, so it tends to "
        f"understate agreement on the whole pool.{strictness}"
    )


def _reliabilities(task: Task, shared: Votes, counts: Counter[Annotator]) -> dict[Annotator, Estimate]:
    if max(counts.values(), default=0) < FEWEST_SHARED:
        return {}
    if Trait.NUMBERS in task.traits:
        estimates = reliability.typical_errors(shared)
    else:
        estimates = reliability.shares_right(shared, Trait.ONE_CLASS in task.traits and task.width == 2)
    return {
        voter.annotator: estimate
        for voter, estimate in zip(shared.voters, estimates, strict=True)
        if counts[voter.annotator] >= FEWEST_SHARED
    }


def _reliability_text(task: Task, shared: Votes, estimate: Estimate | None, items: int) -> str:
    if estimate is None:
        return f"Not known yet: that takes {FEWEST_SHARED} shared items, and has {items}."
    value, low, high = estimate
    if Trait.NUMBERS not in task.traits:
        text = f"Right about {value:.0%} of the time (95% interval {low:.0%} to {high:.0%})"
    else:
        unit = " standard deviations" if task.width > 1 else ""
        text = f"Typically off by {value:.3g}{unit} (95% interval {low:.3g} to {high:.3g})"
    text += f" on {items:,} shared items."
    if len(shared.voters) == 2 and not shared.is_ruled.any():
        text += " Two people cannot be told apart until the owner settles disagreements or a third joins."
    return text
