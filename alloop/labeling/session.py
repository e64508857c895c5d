"""People's sitting with a run. The terminal and the web page both work through it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from PIL import Image

from alloop import progress
from alloop.data import views
from alloop.data.dataset import Dataset, Id
from alloop.errors import DataError, SettingsError
from alloop.labeling.choices import keys_have_moved, shortcuts
from alloop.labeling.context import Context
from alloop.labeling.figures import Figures
from alloop.labeling.finding.likeness import Likeness
from alloop.labeling.finding.words import WordSearch
from alloop.labeling.own_answers import Conflict, own_answer, take_back
from alloop.labeling.training.trainer import Trainer
from alloop.loop import answers
from alloop.loop import classes as class_changes
from alloop.loop.desk import Desk, record_items
from alloop.loop.finishing import mode
from alloop.loop.run import Run
from alloop.store import edits, flags, suspects
from alloop.store.keys import content_key
from alloop.store.leases import Seat
from alloop.store.records import Annotation, Annotator, Asked, Source
from alloop.store.run import Store
from alloop.tasks.base import ROW_CLASSES, Label, Task, Trait
from alloop.text import clean

# A label as a person sees it: a name, several names, spans that quote their words, or a skip.
Shown = str | list[Any] | None


class Work(Protocol):
    """What there is to label: a Run or a Survey."""

    store: Store
    dataset: Dataset

    @property
    def goal(self) -> int: ...

    def waiting(self) -> list[Asked]: ...


def in_words(label: str | list[Any]) -> str:
    if isinstance(label, str):
        return label
    return ", ".join(part if isinstance(part, str) else part["label"] for part in label) or "none of these"


def check_way(task: Task, web: bool) -> None:
    """Refuse a task that the page, or else the terminal, cannot ask."""
    if task.traits & ROW_CLASSES or (web and Trait.SPANS in task.traits):
        return
    ways = "--web or --files" if Trait.SPANS in task.traits else "--files"
    raise SettingsError(
        f"Labelling by keys needs one class or a set of classes a row. For {task.name} use {ways}, or a Python oracle."
    )


class Session:
    """Ids and labels cross this boundary as text. Without a trainer, no more is asked than is there.

    Attributes:
        multiple: Whether a label is a list, of classes or of spans.
        marks_spans: Whether it is one of spans.
        terminal_tab: Of its terminal's seat. A restart has the same, and so gets the same item back.
    """

    terminal_tab = "terminal"

    def __init__(self, work: Work, trainer: Trainer | None = None, context: Context | None = None) -> None:
        task = work.store.task()
        check_way(task, web=True)
        self.work = work
        self.trainer = trainer
        self.store = work.store
        self.dataset = work.dataset
        # A second desk would read the whole log again, while people wait.
        self.desk = trainer.supply.desk if trainer else Desk(work.store, work.dataset, work.waiting)
        self.multiple = Trait.ONE_CLASS not in task.traits
        self.marks_spans = Trait.SPANS in task.traits
        self.shows_pictures = views.is_picture(self.dataset)
        self._figures = Figures(work.store, work.goal)
        self._context = context or {}
        self._judging = threading.Lock()
        self.words = WordSearch(self.dataset, self._context)
        self._likeness = Likeness(work.setup.learner) if isinstance(work, Run) else None

    # Handing out

    def current(self, seat: Seat) -> Asked | None:
        """The item that this seat holds, or else a new one. Any training that is due is set in motion."""
        item = self.take(seat)
        if self.trainer is None:
            return item
        self.trainer.poke(is_dry=item is None)
        return item or self.take(seat)

    def take(self, seat: Seat) -> Asked | None:
        with_spares = self.trainer is None or self.trainer.keeps_spares
        return next(iter(self.desk.take(seat, 1, with_spares)), None)

    def renew(self, seat: Seat, id: Id) -> bool:
        """Keep an item for its reader. False if it is no longer wanted of them."""
        return bool(self.desk.hold(seat, [id]))

    def awaited(self) -> str | None:
        """What a seat without an item waits for: the "model", "others" who owe the rest, or nothing more."""
        trainer = self.trainer
        if trainer is not None and (trainer.is_training or trainer.failure or trainer.supply.is_due()):
            return "model"
        if self.desk.awaits_others():
            return "others"
        if self.work.waiting():  # a query has come just now
            return "model"
        return None

    @property
    def is_training(self) -> bool:
        return self.trainer is not None and self.trainer.is_training

    @property
    def error(self) -> str | None:
        """Why the last training failed."""
        if self.trainer is None or self.trainer.failure is None:
            return None
        return str(self.trainer.failure)

    def close(self) -> None:
        if self.trainer is not None:
            self.trainer.close()
        if self._likeness is not None:
            self._likeness.close()

    def refuse_in_estimate(self, what: str) -> None:
        if self.store.is_estimate():
            raise DataError(
                f"{what} is not offered in an estimate of accuracy, which needs its own sample, labelled "
                "without sight of the model's predictions. Use `alloop label` for that."
            )

    @contextmanager
    def judging(self, what: str) -> Iterator[Run]:
        """The run, for a question that takes its model. One is answered at a time, and people label meanwhile."""
        self.refuse_in_estimate(what)
        if not isinstance(self.work, Run):
            raise DataError(f"{what} is offered only where the model is trained.")
        with self._judging, progress.hidden():
            yield self.work

    # Items

    def find(self, text: str, key: str | None = None) -> Id:
        """The id of an item that was handed out or is known, or of any row whose `key` the person saw.

        An item whose row has moved since is found by its key.
        """
        readings: list[Id] = [text]
        if text.removeprefix("-").isdecimal() and len(text) < 30:
            readings.append(int(text))
        for id in readings:
            if key is None and id in self.store.items():
                return id
            if key is not None and self.dataset.find(id) is not None and key == self.key(id):
                return id
        if key is None:
            raise DataError(f"Unknown id {text!r}.")
        with self.store.state() as state:
            moved = [id for id, item in state.items.items() if content_key(item.content) == key]
        if len(moved) != 1:
            raise Conflict("The data has changed since that item was shown, so its id no longer means it.")
        return moved[0]

    def find_answered(self, text: str, annotation: int | None) -> Id:
        """The item of an annotation, which had this id then, though its row may have moved since."""
        with self.store.state() as state:
            if annotation is not None and 0 < annotation <= state.last_annotation:
                for given in self.store.annotations(annotation - 1, annotation):
                    return given.id
        return self.find(text)

    def key(self, id: Id) -> str:
        """A mark of the item's content. An id that is a row number may mean another item after a restart."""
        return content_key(self.dataset.contents([id])[id])

    def fields(self, id: Id) -> dict[str, str]:
        return views.fields(self.dataset, id)

    def text(self, id: Id) -> str:
        return views.as_one_text(self.fields(id))

    def context(self, id: Id) -> dict[str, str]:
        return {name: cells.get(id, "") for name, cells in self._context.items()}

    def likeness(self) -> Likeness:
        if self._likeness is None:
            raise DataError("Items can be compared only where the model is trained.")
        return self._likeness

    def edited(self) -> dict[Id, dict[str, str]]:
        """The rows that were edited since they were labelled, with the fields that they had, if known."""
        return edits.awaiting_review(self.store)

    def flag(self, annotator: Annotator, id: Id, note: str | None) -> None:
        """None takes one's flag away, and the owner's None everyone's."""
        store = self.store
        store.require_writable()
        with store.transaction():
            if note is not None:
                record_items(store, self.dataset, [id])
                flags.put(store, id, annotator, note.strip())
                return
            for flag in flags.seen_by(flags.standing(store).get(id, []), annotator):
                flags.put(store, id, flag.annotator, None)

    def picture(self, id: Id) -> Image.Image:
        return views.picture(self.dataset, id)

    # Answers

    def class_names(self) -> list[str]:
        return [str(name) for name in self.store.task().classes]

    def descriptions(self) -> dict[str, str]:
        return {str(name): text for name, text in self.store.class_descriptions().items()}

    def shown(self, id: Id, label: Label | None) -> Shown:
        if label is None:
            return None
        named = self.store.task().map_classes(label, str)
        if not self.marks_spans:
            return named
        text = self.text(id)
        return [span | {"text": text[span["start"] : span["end"]]} for span in named]

    def _label(self, id: Id, shown: Shown) -> Label | None:
        if shown is None:
            return None
        task = self.store.task()
        classes = {str(name): name for name in task.classes}
        if self.marks_spans:
            spans = self.dataset.placed(id, shown)
            return task.check(task.map_classes(spans, lambda name: classes.get(name, name)))
        if isinstance(shown, str):
            return task.check(classes.get(shown, shown))
        if not self.multiple:
            raise DataError("Each item of this run takes one class, not a list.")
        return task.check({classes.get(name, name) for name in map(str, shown)})

    def own_answer(self, annotator: Annotator, id: Id) -> Annotation | None:
        return own_answer(self.store, annotator, id)

    def answer(
        self,
        seat: Seat,
        id: Id,
        shown: Shown,
        correcting: bool = False,
        source: Source = Source.PERSON,
        own: bool = False,
    ) -> int | None:
        """Returns once the answer is on disk: its annotation's number, or None if it stood already.

        A correction by the owner overrules other people's votes, unless it is of their `own` vote.
        """
        with self.store.transaction():
            label = self._label(id, shown)
            before = self.own_answer(seat.annotator, id)
            if before is not None and not correcting and before.label not in (None, label):
                words = in_words(self.store.task().map_classes(before.label, str))
                raise Conflict(f"That item was already labelled “{words}”. Change it in the history.")
            if id not in self.store.asked():
                self._check_unasked(seat, id, label, correcting, source)
            record_items(self.store, self.dataset, [id])
            changes_vote = own and before is not None and before.source != Source.RULING
            as_votes = [id] if changes_vote or not correcting else []
            confirmed = [id] if correcting and self._confirms_suspect(id, label) else []
            answers.tell(self.store, {id: label}, source, seat.annotator, as_votes, confirmed)
            after = self.own_answer(seat.annotator, id)
        if after is None or after == before:
            return None
        return after.seq

    def _confirms_suspect(self, id: Id, label: Label | None) -> bool:
        return id in suspects.queue(self.store) and self.store.answers()[id].label == label

    def _check_unasked(
        self, seat: Seat, id: Id, label: Label | None, correcting: bool, source: Source
    ) -> None:
        """An answer to what was asked is always kept. One to a row that was looked up must be wanted."""
        self.refuse_in_estimate("Labelling rows of one's own choice")
        with self.store.state() as state:
            voters = state.ballot(id).votes()
        is_ruling = correcting and seat.annotator is None and bool(voters)
        if label is None or seat.annotator in voters or is_ruling:
            return
        holders = [lease.seat.annotator for lease in self.desk.outstanding() if lease.id == id]
        if seat.annotator in holders:
            return
        if holders and source != Source.BULK:  # a screenful was theirs, though its lease has lapsed
            raise Conflict("Someone else has that item before them, so it is left to them.")
        if self.desk.room() == 0:
            raise DataError("The budget has no room for that label. The owner can raise it with --budget.")

    def undo(self, seat: Seat, id: Id, annotation: int | None = None) -> None:
        """Take an answer back. An item that was asked comes back to this seat."""
        with self.store.transaction():
            own = self.own_answer(seat.annotator, id)
            take_back(self.store, seat.annotator, id, annotation)
            if own is not None and id in self.store.asked() and not self.own_answer(seat.annotator, id):
                self.desk.hold(seat, [id])

    def add_class(self, name: str, may_move_keys: bool = False) -> str:
        """Returns what to say."""
        with self.store.transaction():
            before = self.class_names()
            name = clean(name)
            if not may_move_keys and name not in before and name in shortcuts(before):
                raise DataError(
                    f"The key {name} means {shortcuts(before)[name]}, and a class named {name} would take it "
                    "over. Give it a longer name."
                )
            said = class_changes.add(self.store, name)
            classes = self.class_names()
        if keys_have_moved(before, classes):  # a removed class comes back in its old place
            said += " Check the keys, which have moved."
        elif shortcuts(before) and not shortcuts(classes):
            said += " Digits now search the names, so type to choose."
        return said

    def history(self, annotator: Annotator, most: int) -> list[tuple[Id, Shown]]:
        """One person's latest answers, newest first."""
        latest = self.store.latest_answers(most, annotator)
        return [(answer.id, self.shown(answer.id, answer.label)) for answer in latest]

    @property
    def may_stop(self) -> bool:
        """By the advice that the last `progress` gave."""
        advice = self._figures.advice
        return advice is not None and advice.stop and not self.store.is_finishing()

    def progress(self) -> dict[str, Any]:
        figures = self._figures.now()
        left = len(self.work.waiting())
        if not self.store.is_finishing():
            return figures | {"left": left, "finishing": None}
        step, ahead = mode.position(self.store) or (0, left)
        labels = self.store.labelled()
        return figures | {
            "left": left,
            "finishing": step,
            "labels": labels,
            "goal": labels + ahead,
            "advice": None,
        }
