"""The part of a run's store that holds its classes, its items and every annotation."""

import itertools
import json
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.dataset import Id
from alloop.data.inputs import digest
from alloop.store import checksums
from alloop.store.class_list import ClassList
from alloop.store.database import Database, Schema
from alloop.store.log import GENERATION, Log
from alloop.store.records import Annotation, Annotator, Source, StoredItem
from alloop.store.schema import signed
from alloop.store.state import RunState
from alloop.tasks.base import Label, Task
from alloop.tasks.classes import ClassName

_REVISION = "revision"
_DESCRIPTIONS = "descriptions"


class LabelStore(Database):
    """Takes and gives the data's ids and the classes' names; the tables hold item keys and class ids.

    It gives only items whose rows are in the data. For the others, see alloop.store.edits.
    """

    def __init__(self, path: Path | None, schema: Schema, read_only: bool) -> None:
        self._log = Log(weakref.proxy(self))  # a cycle would keep the file open until it is collected
        self._changes_seen: tuple[int, int] | None = None
        super().__init__(path, schema, read_only)

    # The state, which follows the log

    def _rolled_back(self) -> None:
        self._log.forget()
        self._changes_seen = None

    @contextmanager
    def state(self) -> Iterator[RunState]:
        """The state, after reading only what is new, whichever process wrote it. Other threads wait."""
        with self._lock:
            changes = (self.value("PRAGMA data_version"), self._connection.total_changes)
            if changes != self._changes_seen:
                with self.decoding("a class, an item or a query"):
                    self._log.catch_up()
                self._changes_seen = changes
            yield self._log.state

    def generation(self) -> int:
        """It rises whenever ids or rounds are changed rather than added."""
        return self.get(GENERATION, 0)

    def start_generation(self) -> None:
        self.put(GENERATION, self.generation() + 1)

    def revision(self) -> int:
        """It rises whenever there is something else to train on without a new annotation."""
        return self.get(_REVISION, 0)

    def start_revision(self) -> None:
        self.put(_REVISION, self.revision() + 1)

    # Classes

    def task(self) -> Task:
        """The run's task, with its present classes. It takes their former names too."""
        with self.state():
            return self._log.task()

    def class_list(self) -> ClassList:
        with self.state():
            return self._log.class_list

    def classes(self, source: str | None = None) -> list[ClassName]:
        """In the order of the model's outputs: all, or those that came from "data" or from a "person"."""
        names = self.class_list().names
        sources = dict(self.execute("SELECT class, source FROM classes"))
        return [name for number, name in names.items() if source in (None, sources[number])]

    def first_classes(self) -> list[ClassName]:
        """Those that came from the data, under the names that it gave them, whatever became of them."""
        names = self.class_list().first_names
        return [
            names[number] for (number,) in self.execute("SELECT class FROM classes WHERE source = 'data'")
        ]

    def add_classes(self, names: Iterable[ClassName], source: str) -> None:
        """Append those that are new. A class's former name is not."""
        with self.transaction():
            known = self.class_list()
            taken = known.ids.keys() | (known.former.keys() - known.taken_back)
            new = [json.dumps(name) for name in names if name not in taken]
            rows = [(name, source, checksums.of([name])) for name in new]
            self.execute_many("INSERT INTO classes VALUES (NULL, ?, ?, ?)", rows)

    def class_counts(self) -> dict[ClassName, int]:
        with self.state() as state:
            return {name: state.class_counts[name] for name in self._log.class_list.ids}

    def class_descriptions(self) -> dict[ClassName, str]:
        """Of the classes that have one, in their order. What a person wrote goes before what the data says."""
        classes = self.class_list()
        texts = dict(self.get(_DESCRIPTIONS, [])) | classes.descriptions
        return {name: texts[number] for number, name in classes.names.items() if texts.get(number)}

    def describe_from_data(self, descriptions: Mapping[ClassName, str]) -> None:
        """Those of other classes stay, since a command reads the data without them."""
        with self.transaction():
            classes = self.class_list()
            numbers = classes.ids | {name: classes.ids[now] for name, now in classes.renamed().items()}
            given = {numbers[name]: text for name, text in descriptions.items() if name in numbers}
            if given:
                self.put(_DESCRIPTIONS, list((dict(self.get(_DESCRIPTIONS, [])) | given).items()))

    def class_revision(self) -> int:
        """It rises whenever a class is added, changed or described."""
        classes = self.class_list()
        return len(classes.first_names) + len(classes.changes)

    # The pool, as it was last read

    def pool_digests(self) -> np.ndarray:
        return np.frombuffer(self.get("digests", b""), "<u8")

    def pool_mark(self) -> str:
        """It changes with any row, but not with their order."""
        return f"{digest(np.sort(self.pool_digests()).tobytes()):016x}"

    def pool_ids(self) -> Sequence[Id]:
        return self.get("ids") or range(len(self.pool_digests()))

    # Items

    def items(self) -> Mapping[Id, StoredItem]:
        with self.state() as state:
            return state.items

    def add_items(self, contents: Mapping[Id, int], views: Mapping[Id, Any] | None = None) -> None:
        """Record those that are new, by the hash of their content. A view is JSON that shows one to a person."""
        with self.transaction(), self.state() as state:
            rows = []
            for id, content in contents.items():
                if id not in state.items:
                    view = json.dumps(views[id]) if views else None
                    columns = (signed(content), json.dumps(id))
                    rows.append((*columns, view, checksums.of(columns)))
            self.execute_many("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", rows)

    def view(self, id: Id) -> Any:
        """How an item looked when it was asked, if that was stored; see alloop.data.views."""
        stored = self.value("SELECT view FROM items WHERE item = ?", self.items()[id].key)
        with self.decoding(f"the view of id {id!r}"):
            return json.loads(stored or "null")

    # Annotations

    def format_label(self, label: Label | None) -> str:
        with self.state():
            return self._log.format_label(label)

    def handed_out(self, label: Label | None) -> Any:
        """As users get it in Python."""
        if label is None:
            return None
        return self.task().handed_out(label)

    def parse_label(self, stored: str) -> Label | None:
        with self.state():
            return self._log.parse_label(stored)

    def add_annotations(
        self, labels: Mapping[Id, Label | None], source: Source, annotator: Annotator = None
    ) -> None:
        """Append checked labels of recorded items. Answers come through alloop.loop.answers.

        An item's last annotation is what stands. So one that is outvoted is followed by the leading label.
        """
        with self.transaction(), self.state() as state:
            before = {id: state.answers[id].label for id in labels if id in state.answers}
            self._append(state, labels, source, annotator)
            if before and source != Source.CONSENSUS:
                self.count_votes(before)

    def count_votes(self, preferred: Mapping[Id, Label | None], of_removed: bool = False) -> None:
        """Let the leading label of each of these items stand. Its preferred one wins a tie."""
        with self.transaction(), self.state() as whole:
            state = whole.removed if of_removed else whole
            changed = {}
            for id, label in preferred.items():
                leading = state.ballots[id].leading(label)
                standing = state.answers.get(id)
                if leading is not None and (standing is None or standing.label != leading):
                    changed[id] = leading
            self._append(state, changed, Source.CONSENSUS, None)

    def _append(
        self, state: RunState, labels: Mapping[Id, Label | None], source: Source, annotator: Annotator
    ) -> None:
        open_round = max(0, self.last_query())
        rows = []
        for id, label in labels.items():
            earlier = state.asked.get(id) or state.answers.get(id)
            number = earlier.round if earlier else open_round
            value = self._log.format_label(label)
            key = state.items[id].key
            columns = (number, key, annotator, value, source.value, time.time(), state.latest.get(id))
            rows.append((*columns, checksums.of(columns)))
        self.execute_many("INSERT INTO annotations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def annotations(
        self, after: int = 0, until: int | None = None, of_removed: bool = False
    ) -> list[Annotation]:
        """The log, or the part of it between two sequence numbers."""
        with self.state() as state:
            if until is None:
                until = state.last_annotation
            return self._log.annotations("seq > ? AND seq <= ?", after, until, of_removed=of_removed)

    def last_labels_from(self, source: Source) -> dict[Id, Label | None]:
        """What one source last said of each item, whether or not that still stands."""
        with self.state() as state:
            given = self._log.annotations("source = ? AND seq <= ?", source.value, state.last_annotation)
        return {annotation.id: annotation.label for annotation in given}

    def sources(self) -> set[str]:
        with self.state() as state:
            return set(state.sources)

    def answers(self) -> Mapping[Id, Annotation]:
        """The label or skip that stands for each id, the most recent last."""
        with self.state() as state:
            return state.answers

    def labels(self) -> dict[Id, Label]:
        with self.state() as state:
            return {id: answer.label for id, answer in state.answers.items() if answer.label is not None}

    def latest_answers(self, most: int, annotator: Annotator = None) -> list[Annotation]:
        """One person's own, newest first."""
        with self.state() as state:
            return list(itertools.islice(reversed(state.answers_by.get(annotator, {}).values()), most))

    def labelled(self) -> int:
        """The number of items that have a label."""
        with self.state() as state:
            return state.labelled

    def spent(self) -> int:
        """What counts in the budget: each person's label of each item, even of a row that was removed."""
        with self.state() as state:
            return state.spent

    def last_annotation(self) -> int:
        with self.state() as state:
            return state.last_annotation

    def last_query(self) -> int:
        """The number of the latest query's round; -1 before the first."""
        return self.value("SELECT coalesce(max(round), -1) FROM queries")
