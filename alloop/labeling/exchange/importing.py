"""Stores the answers of a filled-in file, and names those that cannot be stored."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from alloop.data.dataset import Dataset, Id
from alloop.errors import AlloopError, DataError, SettingsError, counted, listing
from alloop.labeling.exchange import masks
from alloop.labeling.exchange.answer_files import SUGGESTION, AnswerFile, Entry, read_answers
from alloop.labeling.exchange.completed import CompletedTable
from alloop.labeling.exchange.corrections import Correction, Extent, judge_corrections
from alloop.labeling.exchange.item_finder import ItemFinder, RemovedRow
from alloop.labeling.exchange.judging import FILE_TAB, Judge, Outcome
from alloop.labeling.exchange.meanings import Meanings
from alloop.labeling.exchange.placing import Pool, place_rows
from alloop.labeling.project import Project
from alloop.loop import answers
from alloop.loop.desk import stored_views
from alloop.loop.identity import refuse_estimate
from alloop.readers.cells import Table
from alloop.readers.sheets import unguarded
from alloop.store import edits, flags, keys, leases
from alloop.store.records import Annotation, Annotator, Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Trait
from alloop.text import clean

_MOST_NAMED = 10
_BEFORE_EDIT = "This label comes from a file that was written before the row was edited."


def import_answers(
    directory: Path,
    path: Path,
    overwrite: bool,
    annotator: str | None = None,
    reviewed: bool = False,
    **options: Any,
) -> Outcome:
    """Store every sound answer in the file, and report the rest. `options` are those of `read_answers`."""
    store = Store.existing(directory)
    store.require_writable()
    if Trait.MASK in store.task().traits:
        dataset = Project.read(directory, None).dataset
        return masks.read_answers(store, dataset, path, overwrite, annotator)
    name = answers.known_annotator(store, annotator)
    found = read_answers(path, store.task(), **options)
    importer = _Importer(store, name, overwrite, reviewed)
    outcome = importer.outcome
    outcome.notes += found.notes
    if found.completed is not None:
        importer.store_completed(directory, found.completed)
    else:
        importer.store_entries(found)
    if outcome.still_labelled:
        ids = listing(outcome.still_labelled, _MOST_NAMED)
        outcome.notes.append(f"A skip does not replace a label, so the ids {ids} keep theirs.")
    if outcome.overruled:
        outcome.notes.append(
            f"With no --annotator these are the owner's labels, which overrule the votes on the ids "
            f"{listing(outcome.overruled, _MOST_NAMED)}. The votes are kept."
        )
    if found.omits_skips and store.unanswered():
        outcome.notes.append(
            f"{counted(len(store.unanswered()), 'item is', 'items are')} still unanswered. Label Studio leaves "
            "skipped tasks out of CSV and JSON_MIN: to store them as skips, import its JSON export."
        )
    return outcome


def holds_nothing_new(store: Store, found: AnswerFile) -> bool:
    """Whether a file is a query or the labels of this run, and each of its answers is stored."""
    if found.completed is not None or not all(entry.key for entry in found.entries):
        return False
    with store.state() as state:
        named = [name for name in state.answers_by if name is not None]
    for name in (None, *named):  # it may have been imported under a name that it does not bear
        importer = _Importer(store, name, overwrite=False, reviewed=True)
        importer.compare(found)
        if not importer.outcome.new and not importer.outcome.problems:
            return True
    return False


def _readable_data(directory: Path) -> Dataset | None:
    try:
        return Project.read(directory, None).dataset
    except AlloopError:  # importing needs no data
        return None


def _texts_by_content(dataset: Dataset) -> dict[int, str]:
    inputs = dataset.inputs
    return dict(zip(inputs.digests.tolist(), inputs.take(inputs.rows), strict=True))


class _Importer:
    def __init__(self, store: Store, annotator: Annotator, overwrite: bool, reviewed: bool) -> None:
        self._store = store
        self._annotator = annotator
        self._overwrite = overwrite
        self._reviewed = reviewed
        self._meanings = Meanings(store)
        self._edited: set[Id] = set()  # since the file was written
        self.outcome = Outcome()

    def _judge(self, annotator: Annotator, is_query: bool = False) -> Judge:
        return Judge(self._store, self._meanings, annotator, self._overwrite, self.outcome, is_query)

    def _tell(self) -> None:
        for annotator, labels in self.outcome.by_annotator.items():
            answers.tell(self._store, labels, Source.IMPORT, annotator, self.outcome.as_votes)
        doubt = self._meanings.doubt()
        if doubt is not None and self.outcome.new:
            self.outcome.notes.append(f"{doubt} If they are wrong, import them again with --overwrite.")
        edited = sorted(self._edited & self.outcome.new.keys(), key=str)
        for id in edited:
            notes = [flag.note for flag in flags.standing(self._store).get(id, []) if flag.annotator is None]
            flags.put(self._store, id, None, " ".join(dict.fromkeys([*notes, _BEFORE_EDIT])))
        if edited:
            self.outcome.notes.append(
                f"{counted(len(edited), 'row was', 'rows were')} edited after the file was written: "
                f"{listing(edited, _MOST_NAMED)}. The answers are stored, and flagged for review."
            )

    # A completed table

    def store_completed(self, directory: Path, table: Table) -> None:
        store = self._store
        outcome = self.outcome
        refuse_estimate(store)
        found = CompletedTable(table, self._meanings).changes(place_rows(directory, store, table))
        outcome.untouched = found.unchanged
        outcome.notes += found.notes
        for problem in found.problems:
            outcome.refuse(problem)
        if not found.changes:
            return
        is_label = found.changes[0].place.edition.is_label
        extent = Extent(len(table), len(is_label), is_label.count(False))
        marks_texts = self._meanings.task.input_kind == "text"
        dataset = _readable_data(directory) if marks_texts else None
        texts = _texts_by_content(dataset) if dataset else {}
        with store.transaction():  # so that no answer comes between the comparison and the commit
            pool = Pool(store, [change.place for change in found.changes])
            corrections = []
            contents = {}
            for place, correction in found.changes:
                content = place.edition.rows.contents[place.row]
                text = texts.get(content, correction.text)
                try:
                    id = pool.find(place)
                    label = self._meanings.placed(id, correction.label, keys.content_key(content), text)
                except DataError as error:
                    outcome.refuse(f"{correction.where}: {error}")
                    continue
                corrections.append(correction._replace(id=id, label=label))
                contents[id] = content
                if id in store.items() and store.items()[id].content != contents[id]:
                    self._edited.add(id)
            judge_corrections(self._judge(self._annotator), corrections, extent, self._reviewed)
            store.add_items({id: contents[id] for id in outcome.new})
            self._tell()
        if marks_texts or not store.get("ids"):
            self._keep_views(directory, dataset)

    def _keep_views(self, directory: Path, dataset: Dataset | None) -> None:
        """Should a row be edited before the data is next read, its text is what it or its spans are found by."""
        store = self._store
        lacking = edits.lacking_views(store, self.outcome.new)
        if not lacking:
            return
        dataset = dataset or _readable_data(directory)
        if dataset is None:
            return
        contents = dataset.contents([id for id in lacking if dataset.find(id) is not None])
        unchanged = [id for id, content in contents.items() if content == store.items()[id].content]
        with store.transaction():
            edits.put_views(store, stored_views(store, dataset, unchanged) or {})

    # A query, or a file of labels

    def store_entries(self, found: AnswerFile) -> None:
        with self._store.transaction():
            self.compare(found)
            self._note_whose()
            self._tell()

    def compare(self, found: AnswerFile) -> None:
        outcome = self.outcome
        finder = ItemFinder(self._store, found.entries)
        users = self._users(found.entries)
        given: dict[Annotator, dict[Id, list[Label | None]]] = defaultdict(lambda: defaultdict(list))
        corrections = []
        for entry in found.entries:
            try:
                shown = finder.shown_answer(entry)
                if entry.answer == "":
                    self._check_suggestion(finder, entry)
                    self._refuse_spans_elsewhere(entry)
                    outcome.blank += 1
                elif shown is None:
                    id = self._find(finder, entry)
                    label = self._label(id, entry)
                    given[self._author(entry, users)][id].append(label)
                else:
                    corrections += self._corrections(finder, entry, shown)
            except RemovedRow as removed:
                self._judge_removed(entry, removed)
            except DataError as error:
                outcome.refuse(f"{entry.where}: {error}")
        if users:
            self._drop_stored_as_owners(given)
        for annotator, by_id in given.items():
            judge = self._judge(annotator, is_query=True)
            for id, labels in by_id.items():
                judge.answer(id, labels)
        extent = Extent(len(found.entries), self._store.labelled())
        judge_corrections(self._judge(self._annotator), corrections, extent, self._reviewed)

    def _find(self, finder: ItemFinder, entry: Entry) -> Id:
        id = finder.find(entry)
        if finder.was_edited(entry, id):
            self._edited.add(id)
        return id

    def _label(self, id: Id, entry: Entry) -> Label | None:
        label = self._meanings.label(entry.answer)
        text = entry.cells.get("text")
        self._meanings.refuse_other_text(id, label, entry.key, text)
        return self._meanings.placed(id, label, entry.key, text)

    def _refuse_spans_elsewhere(self, entry: Entry) -> None:
        """Other tools write them under names of their own."""
        if Trait.SPANS not in self._meanings.task.traits:
            return
        for name in ("spans", "entities"):
            if clean(entry.cells.get(name, "")):
                raise DataError(f"It has {name!r}, but only the label column is read. Put the answer there.")

    def _judge_removed(self, entry: Entry, removed: RemovedRow) -> None:
        with suppress(DataError):
            label = self._meanings.label(entry.answer)
            if self._is_as_marked(entry) or any(self._meanings.is_same(label, old) for old in removed.labels):
                self.outcome.unchanged += 1
                return
        self.outcome.refuse(f"{entry.where}: {removed}")

    def _is_as_marked(self, entry: Entry) -> bool:
        """By its key, which knows the cell even where classes have changed so that its answer reads otherwise."""
        cells = [unguarded(str(entry.answer))]
        with suppress(DataError):
            label = self._meanings.label(entry.answer)
            if label is not None:
                cells.append(self._meanings.task.format_cell(label))
        return entry.cell_mark in map(keys.cell_mark, cells)

    def _corrections(self, finder: ItemFinder, entry: Entry, shown: Annotation) -> list[Correction]:
        """One if the row's label is no longer that which was written there."""
        cell = str(entry.answer)
        written = "" if shown.label is None else self._meanings.task.format_cell(shown.label)
        if self._meanings.is_unchanged(cell, written) or self._is_as_marked(entry):
            self.outcome.unchanged += 1
            return []
        id = self._find(finder, entry)
        label = self._label(id, entry)
        correction = Correction(entry.where, id, label, shown.seq, written)
        return [correction._replace(may_be_rounded=all(self._meanings.rounded(cell, written)))]

    def _check_suggestion(self, finder: ItemFinder, entry: Entry) -> None:
        """Refuse an unanswered item whose cell holds anything but the model's prediction."""
        cell = clean(entry.cells.get(SUGGESTION, ""))
        if not cell:
            return
        try:
            id = finder.find(entry)
        except DataError:
            return
        asked = self._store.asked().get(id)
        if asked is None or id in self._store.answers():
            return
        if Trait.SPANS in self._meanings.task.traits and finder.was_edited(entry, id):
            return  # the suggestion has moved since
        written = "" if asked.prediction is None else self._meanings.task.format_cell(asked.prediction)
        if not self._meanings.is_unchanged(cell, written):
            raise DataError(
                "The suggestion was changed, but only the label column is read. Put the answer there."
            )

    # Whose answers they are

    def _users(self, entries: list[Entry]) -> set[str]:
        """Label Studio's users, if they are a team. One alone is whoever imports the file."""
        users = {entry.user for entry in entries if entry.user and entry.answer != ""}
        if len(users) > 1 and self._annotator is not None:
            raise SettingsError(
                f"The file has annotations by {listing(sorted(users), _MOST_NAMED)}, which become their votes. "
                "Leave --annotator out."
            )
        with self._store.state() as state:
            is_known = self._annotator is None and not users.isdisjoint(state.answers_by)
        if len(users) > 1 or is_known:
            return users
        return set()

    def _author(self, entry: Entry, users: set[str]) -> Annotator:
        if self._annotator is not None:
            return self._annotator
        name = entry.user if entry.user in users else entry.handed_to
        try:
            return answers.checked_annotator(name or None)
        except SettingsError as error:
            raise DataError(str(error)) from None

    def _drop_stored_as_owners(self, given: dict[Annotator, dict[Id, list[Label | None]]]) -> None:
        """An export repeats earlier ones, and while it had a single user, their answers became the owner's."""
        judge = self._judge(None)
        claimed = set()
        for annotator, by_id in given.items():
            for id, labels in list(by_id.items()):
                ballot = judge.ballot(id)
                owners = [
                    answer.label for answer in ballot.given.get(None, []) if answer.source == Source.IMPORT
                ]
                is_theirs = annotator is not None and id not in claimed and ballot.latest(annotator) is None
                if is_theirs and all(label in owners for label in labels):
                    claimed.add(id)
                    del by_id[id]
                    self.outcome.unchanged += 1

    def _note_whose(self) -> None:
        outcome = self.outcome
        for name, labels in outcome.by_annotator.items():
            if name is not None and name != self._annotator:
                outcome.notes.append(
                    f"Took {counted(len(labels), 'answer')} for those of {name!r}, as the file says."
                )
        owners = outcome.by_annotator.get(None, {})
        holders = {
            lease.seat.annotator
            for lease in leases.read(self._store)
            if lease.seat.annotator is not None and lease.seat.tab == FILE_TAB and lease.id in owners
        }
        held_too = set(leases.held_by(self._store, leases.Seat(None, FILE_TAB)))
        if holders and not held_too >= owners.keys():
            outcome.notes.append(
                f"Some of these items were exported for {listing(sorted(holders))}. With no --annotator, their "
                "answers are stored as the owner's."
            )
