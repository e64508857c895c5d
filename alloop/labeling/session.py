"""One sitting of a person with a run. The terminal and the web page both work through it."""

import threading
import time
from typing import Any

from PIL import Image

from alloop.data import views
from alloop.errors import AlloopError, DataError, ModelError, SettingsError, cause
from alloop.labeling.choices import shortcuts
from alloop.labeling.importing import sample_key
from alloop.loop import answers, holdout
from alloop.loop.run import Run
from alloop.reports import accuracy
from alloop.reports.runs import metric_heading
from alloop.store.records import Asked
from alloop.studies.estimation.survey import Survey
from alloop.tasks.base import Label, Trait

Shown = str | list[str] | None  # a label as a person sees it: a name, several names, or a skip

_RETRY_AFTER = 20.0  # seconds; a full disk may have passed by then


class Conflict(DataError):
    """The item, or its answer, is no longer what was shown."""


def in_words(label: str | list[str]) -> str:
    if isinstance(label, str):
        return label
    return ", ".join(label) or "none of these"


class Session:
    """Ids and labels cross this boundary as text. Training runs in a thread, so answers never wait for it.

    Attributes:
        multiple: Whether a label is a set of classes, rather than one.
    """

    def __init__(self, run: Run | Survey) -> None:
        self._task = run.task
        if not self._task.traits & {Trait.ONE_CLASS, Trait.CLASS_SET}:
            raise SettingsError(
                f"Labelling by keys needs one class or a set of classes a row. "
                f"For {self._task.name} use --files, or a Python oracle."
            )
        self._run = run
        self._dataset = run.dataset
        self.store = run.store
        self.multiple = Trait.CLASS_SET in self._task.traits
        self.shows_pictures = views.is_picture(self._dataset)
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._settled = -1  # the last answer after which there was nothing more to ask
        self._closed = False
        self._failure: AlloopError | None = None
        self._failed_at = 0.0
        self._metrics: dict[int, dict[str, Any]] = {}  # by round

    # Training

    def current(self) -> Asked | None:
        """The item to show. If there is none, the next query is set in motion."""
        with self._lock:
            waiting = self._run.waiting()
            if waiting:
                return waiting[0]
            if isinstance(self._run, Survey):  # it has no next query
                self._settled = self.store.last_annotation()
            if time.monotonic() > self._failed_at + _RETRY_AFTER:
                self._failure = None
            if not (self.training or self.finished or self._failure or self._closed):
                self._worker = threading.Thread(target=self._advance, daemon=True)
                self._worker.start()
            return None

    def _advance(self) -> None:
        seen = self.store.last_annotation()
        try:
            if not self._run.ask():
                self._settled = seen
        except AlloopError as error:
            self._fail(error)
        except Exception as error:
            self._fail(ModelError(cause(error)))

    def _fail(self, error: AlloopError) -> None:
        self._failed_at = time.monotonic()
        self._failure = error

    @property
    def error(self) -> str | None:
        """Why the next query could not be made."""
        failure = self._failure
        return None if failure is None else str(failure)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    @property
    def training(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    @property
    def finished(self) -> bool:
        return self._settled == self.store.last_annotation()

    def stop_reason(self) -> str | None:
        return self.store.get("stopped") if self.finished else None

    def wait(self, seconds: float | None = None) -> None:
        if self._worker is not None:
            self._worker.join(seconds)

    def close(self) -> None:
        self._closed = True
        self.wait()

    # Items

    def find(self, text: str, key: str | None = None) -> Any:
        """The id of an item that was asked or is known. No other can be reached.

        `key` is that of the item which the person saw.
        """
        readings: list[Any] = [text]
        if text.removeprefix("-").isdecimal() and len(text) < 30:
            readings.append(int(text))
        for id in readings:
            is_reachable = id in self.store.asked() or id in self.store.answers()
            if is_reachable and key in (None, self.key(id)):
                return id
        if key is not None:
            raise Conflict("The data has changed since that item was shown, so its id no longer means it.")
        raise DataError(f"Unknown id {text!r}.")

    def key(self, id: Any) -> str:
        """A mark of the item's content. An id that is a row number may mean another item after a restart."""
        return sample_key(self.store.items()[id])

    def fields(self, id: Any) -> dict[str, str]:
        return views.fields(self._dataset, id)

    def text(self, id: Any) -> str:
        return views.as_one_text(self.fields(id))

    def picture(self, id: Any) -> Image.Image:
        return views.picture(self._dataset, id)

    # Answers

    def class_names(self) -> list[str]:
        return [str(name) for name in self.store.task().classes]

    def shown(self, label: Label | None) -> Shown:
        if label is None:
            return None
        return self._task.map_classes(label, str)

    def _label(self, shown: Shown) -> Label | None:
        if shown is None:
            return None
        task = self.store.task()
        classes = {str(name): name for name in task.classes}
        if isinstance(shown, str):
            return task.check(classes.get(shown, shown))
        if not self.multiple:
            raise DataError("Each item of this run takes one class, not a list.")
        return task.check({classes.get(name, name) for name in shown})

    def answer(self, id: Any, shown: Shown, correcting: bool = False) -> int | None:
        """Returns once the answer is on disk: its annotation's number, or None if it stood already."""
        with self.store.transaction():
            before = self.store.last_annotation()
            label = self._label(shown)
            standing = self.store.answers().get(id)
            if standing is not None and not correcting and standing.label not in (None, label):
                words = in_words(self._task.map_classes(standing.label, str))
                raise Conflict(f"That item was already labelled “{words}”. Change it in the history.")
            self._run.tell({id: label})
            after = self.store.last_annotation()
        self._failure = None
        return None if after == before else after

    def undo(self, id: Any, annotation: int | None = None) -> None:
        """Take back the item's latest answer, but only if that is the `annotation` which `answer` returned."""
        with self.store.transaction():
            if annotation not in (None, self._latest_not_undone(id)):
                raise Conflict("That item has been changed elsewhere since, so nothing was undone.")
            answers.undo(self.store, id)

    def _latest_not_undone(self, id: Any) -> int | None:
        given = answers.not_undone(self.store, id)
        return given[-1].seq if given else None

    def add_class(self, name: str) -> str:
        """Returns what to say."""
        had_shortcuts = bool(shortcuts(self.class_names()))
        answers.add_class(self.store, name)
        classes = self.class_names()
        said = f"Added the class {classes[-1]}. A class cannot be renamed or removed."
        if had_shortcuts and not shortcuts(classes):
            said += " With over ten classes, digits no longer choose: type a name."
        return said

    def history(self, most: int) -> list[tuple[Any, Shown]]:
        """The latest answers, newest first."""
        return [(answer.id, self.shown(answer.label)) for answer in self.store.latest_answers(most)]

    # Progress

    def progress(self) -> dict[str, Any]:
        return {
            "labels": self.store.spent(),
            "goal": self._run.goal,
            "left": len(self._run.waiting()),
            "classes": [[str(name), count] for name, count in self.store.class_counts().items()],
            "trains": not self.store.is_estimate(),
            **self._figures(),
        }

    def _figures(self) -> dict[str, Any]:
        if self.store.is_estimate():  # each move of the figure would tell what the model had said
            return {
                "metric": "Accuracy",
                "accuracy": "given when you stop, so as not to sway you",
                "curve": [],
            }
        rounds = self._round_metrics()
        return {
            "metric": metric_heading(self._task),
            "accuracy": holdout.describe(self._task, holdout.latest_metrics(self.store)),
            "curve": [_curve_point(known, self._task.metric) for known in accuracy.curve(self._task, rounds)],
        }

    def _round_metrics(self) -> list[dict[str, Any]]:
        """Reads only the new rounds and the last one seen, which may have been trained again."""
        unread = self.store.last_query() + 2 - len(self._metrics)
        fresh = {record.number: record.metrics for record in self.store.rounds(last=unread)}
        self._metrics = self._metrics | fresh
        return list(self._metrics.values())


def _curve_point(metrics: accuracy.Metrics, metric: str) -> list[float]:
    """The number of labels, the metric, and the two ends of its interval."""
    value = metrics[metric]
    return [
        metrics["labels"],
        value,
        metrics.get(f"{metric}_low", value),
        metrics.get(f"{metric}_high", value),
    ]
