"""Finds the item that a row of a query, or of a file of labels, is about."""

from collections import defaultdict

from alloop.data.dataset import Id
from alloop.errors import DataError
from alloop.labeling.exchange.answer_files import Entry
from alloop.labeling.exchange.shown import Shown
from alloop.readers.sheets import unguarded
from alloop.store import edits, keys
from alloop.store.records import Annotation
from alloop.store.run import Store
from alloop.tasks.base import Label


class RemovedRow(DataError):
    """`labels` are the answers that it had."""

    def __init__(self, labels: list[Label | None]) -> None:
        super().__init__("That row has been removed from the data. Put it back, and import the file again.")
        self.labels = labels


class ItemFinder:
    """Goes by an entry's key, since rows may have moved, and a spreadsheet makes 7 of 007."""

    def __init__(self, store: Store, entries: list[Entry]) -> None:
        self._keys = {id: keys.sample_key(item) for id, item in store.items().items()}
        self._by_text = {str(id): id for id in self._keys}
        self._rows_have_moved = store.generation() > 0
        self._by_key = self._match_by_key(entries)
        self._edited = {keys.content_key(content): id for content, id in edits.former_contents(store).items()}
        self._removed: dict[str, list[Label | None]] = defaultdict(list)
        for content, labels in edits.answers_of_removed(store).items():
            self._removed[keys.content_key(content)] += labels
        self._shown = Shown(store)
        self._answers = {}
        if any(entry.answer_mark for entry in entries):
            self._answers = keys.marked_answers(store)

    def shown_answer(self, entry: Entry) -> Annotation | None:
        """The answer that a row showed when this run wrote it into a file of labels."""
        return self._answers.get(entry.answer_mark)

    def was_edited(self, entry: Entry, id: Id) -> bool:
        """Whether the row showed the item as it was before an edit."""
        return entry.key not in ("", self._keys[id])

    def find(self, entry: Entry) -> Id:
        other_key = self._shown.other_key(entry.key, entry.cells)
        if other_key is not None:
            raise DataError(
                "It shows another item than its sample_key stands for. Were only some columns sorted? "
                f"If the label is for the item that is shown, make the sample_key {other_key}."
            )
        answer = self.shown_answer(entry)
        if answer is not None:
            named = self._by_text.get(entry.id, answer.id)
            if named != answer.id and not self._may_have_moved(named):
                raise DataError(
                    "Its id and sample_key are of different items. Were only some columns sorted?"
                )
            return answer.id
        id = self._named(entry)
        if id is None:
            id = self._by_content(entry)
        if not entry.key and self._may_have_moved(id):
            raise DataError(
                f"The data's rows have moved, so {id} may mean another item now. "
                "Keep the sample_key column that `alloop export` writes."
            )
        return id

    def _may_have_moved(self, id: Id) -> bool:
        return isinstance(id, int) and self._rows_have_moved

    def _named(self, entry: Entry) -> Id | None:
        """The item of the entry's id, unless its key tells otherwise."""
        id = self._by_text.get(entry.id, self._by_text.get(unguarded(entry.id)))
        if id is not None and entry.key in ("", self._keys[id]):
            return id
        return None

    def _by_content(self, entry: Entry) -> Id:
        is_removed = entry.key in self._removed
        # The label of a removed row is not to become that of a copy which stays.
        if (entry.key, entry.id) in self._by_key and not (is_removed and entry.answer_mark):
            return self._by_key[entry.key, entry.id]
        if is_removed:
            raise RemovedRow(self._removed[entry.key])
        if entry.key in self._edited:
            return self._edited[entry.key]
        raise DataError(f"{entry.id!r} is not an item that this run asked. Is the file from another run?")

    def _match_by_key(self, entries: list[Entry]) -> dict[tuple[str, str], Id]:
        """An item for each other (key, id) in the file. Of copies, the latest to be asked are taken."""
        named = {self._named(entry) for entry in entries}
        free: dict[str, list[Id]] = defaultdict(list)
        for id, key in self._keys.items():
            if id not in named:
                free[key].append(id)
        matched = {}
        for entry in reversed(entries):
            if self._named(entry) is None and (entry.key, entry.id) not in matched and free[entry.key]:
                matched[entry.key, entry.id] = free[entry.key].pop()
        return matched
