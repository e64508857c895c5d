"""Putting questions to an oracle. Its answers may have been paid for, so each is kept whatever else fails."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from alloop.data.dataset import Dataset, Id
from alloop.errors import DataError, OracleError, StoreError, cause, counted, listing, warn
from alloop.loop.oracles import BatchOracle, Item, Oracle, Pause
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Label
from alloop.validation import is_indexable, plain

Answers = dict[Id, Label | None]

_FORM = "With batch=True, an oracle returns {id: label}, or yields (id, label) pairs"
# Skips in a row, before an oracle is taken to be broken: in whole queries, and from one that never gave a label.
_MOST_SKIPS = 20
_MOST_SINGLE_SKIPS = 1000


class NoAnswers(Exception):
    """To ask on would use up the pool, or never end."""


class Consultation:
    """Asks oracles, and hands their answers to `tell`. `Pause` passes through."""

    def __init__(self, store: Store, dataset: Dataset, tell: Callable[[Answers, Source], object]) -> None:
        self._store = store
        self._dataset = dataset
        self._tell = tell
        self._unsaved: Answers = {}
        self._unsaved_source = Source.PERSON
        self._left_out: set[Id] = set()  # by the last call, which answered others
        self._skips = 0
        self._has_labelled = False

    def begin(self) -> None:
        """Before each stretch of questions."""
        self._left_out = set()
        self._skips = 0
        self._has_labelled = False
        self._store_unsaved()

    def ask_one(self, oracle: Oracle, item: Item) -> None:
        try:
            label = oracle(item)
        except Pause:
            raise
        except Exception as error:
            raise OracleError(
                f"The oracle failed on id {item.id!r} ({cause(error)}). Earlier answers are kept."
            ) from error
        self._keep({item.id: self._checked(item.id, label)}, Source.PERSON)
        if not self._has_labelled:
            self._count_skips({item.id: label}, _MOST_SINGLE_SKIPS)

    def ask_all(self, oracle: BatchOracle, items: list[Item]) -> None:
        """Items that the oracle leaves out stay open. They are skipped once it has none of them to add."""
        ids = [item.id for item in items]
        answered = self._answers_to(oracle, items)
        if not answered and not self._left_out.issuperset(ids):
            raise NoAnswers(f"The oracle answered none of the {counted(len(ids), 'item')} that it was given.")
        if not answered:
            warn(f"The oracle twice left out the ids {listing(ids, 10)}, so they are skipped.")
            answered = dict.fromkeys(ids)
            self._keep(answered, Source.ORACLE)
        self._left_out = set(ids) - answered.keys()
        self._count_skips(answered, _MOST_SKIPS)

    def _count_skips(self, answered: Answers, most: int) -> None:
        if any(label is not None for label in answered.values()):
            self._has_labelled = True
            self._skips = 0
            return
        self._skips += len(answered)
        if self._skips >= most:
            raise NoAnswers(f"The oracle skipped {self._skips:,} items in a row.")

    def _answers_to(self, oracle: BatchOracle, items: list[Item]) -> Answers:
        """An unusable answer is refused only after the others are stored."""
        ids = _Ids(items)
        answered: Answers = {}
        refusals = []
        for pairs in _replies(oracle, items):
            usable = {}
            for pair in pairs:
                try:
                    id, label = self._understood(pair, ids)
                    usable[id] = label
                except DataError as error:
                    refusals.append(error)
            self._keep(usable, Source.ORACLE)
            answered |= usable
        if refusals:
            kept = counted(len(answered), "is", "are")
            raise OracleError(
                f"{len(refusals)} of the oracle's answers could not be used, and {kept} kept. "
                f"The first: {refusals[0]} Call run again to ask for the rest."
            ) from refusals[0]
        return answered

    def _understood(self, pair: Any, ids: "_Ids") -> tuple[Id, Label | None]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DataError(f"{_FORM}, not {pair!r:.60}.")
        id = ids.find(pair[0])
        try:
            return id, self._checked(id, pair[1])
        except DataError as error:
            raise DataError(f"Id {id!r}: {error}") from error

    def _checked(self, id: Id, label: Any) -> Label | None:
        if label is None:
            return None
        return self._store.task().check(self._dataset.placed(id, label))

    def _keep(self, answers: Answers, source: Source) -> None:
        self._unsaved = answers
        self._unsaved_source = source
        self._store_unsaved()

    def _store_unsaved(self) -> None:
        """Answers are held until they are on disk: after a full disk, they are stored and not asked again."""
        if not self._unsaved:
            return
        try:
            self._tell(self._unsaved, self._unsaved_source)
        except StoreError as error:
            raise StoreError(
                f"{error} The answer {self._unsaved} is stored when run is called again."
            ) from error
        self._unsaved = {}


class _Ids:
    """Those of one query. An id may come back as its item, or as text, as it does through JSON."""

    def __init__(self, items: list[Item]) -> None:
        self._ids: dict[Any, Id] = {str(item.id): item.id for item in items}
        self._ids |= {item.id: item.id for item in items}

    def find(self, given: Any) -> Id:
        id = given.id if isinstance(given, Item) else plain(given)
        if type(id) not in (int, str) or id not in self._ids:
            raise DataError(f"The id {id!r:.60} is not among the items that the oracle was given.")
        return self._ids[id]


def _replies(oracle: BatchOracle, items: list[Item]) -> Iterator[list[Any]]:
    """The oracle's pairs, as many at a time as it has ready."""
    try:
        reply = oracle(list(items))
        if reply is None:
            return
        if isinstance(reply, Iterator):
            for part in reply:
                yield list(part.items()) if isinstance(part, Mapping) else [part]
        elif hasattr(reply, "items"):
            yield list(reply.items())
        elif is_indexable(reply) and not isinstance(reply, str):
            yield _as_pairs(list(reply), items)
        else:
            yield [reply]
    except Pause:
        raise
    except Exception as error:
        raise OracleError(
            f"The oracle failed ({cause(error)}). The answers that it gave are kept."
        ) from error


def _as_pairs(reply: list[Any], items: list[Item]) -> list[Any]:
    """Bare labels, one for each item, can mean only one thing. To refuse them would lose them."""
    if len(reply) == len(items) and not any(isinstance(part, tuple | list | Mapping) for part in reply):
        return list(zip(items, reply, strict=True))
    return reply
