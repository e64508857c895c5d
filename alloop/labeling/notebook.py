"""Labelling in a notebook's cell. It asks through `input`, which needs no widget and works on remote kernels."""

from html import escape
from typing import Any

from alloop.data import views
from alloop.data.dataset import Id
from alloop.errors import DataError, SettingsError, counted, listing, printable
from alloop.labeling.choices import completions, shortcuts
from alloop.labeling.own_answers import Conflict, own_answer, take_back
from alloop.loop import answers
from alloop.loop.desk import Desk
from alloop.loop.finishing import mode
from alloop.loop.loop import Loop, run_of
from alloop.loop.oracles import Item
from alloop.loop.run import Run
from alloop.progress import in_notebook
from alloop.store import leases
from alloop.store.leases import Seat
from alloop.store.records import Annotation
from alloop.tasks.base import Label, Trait

_SKIP = "/skip"
_UNDO = "/undo"
_STOP = "/stop"
_MOST_CLASSES_SHOWN = 100


def label(loop: Loop, *, annotator: str | None = None) -> None:
    """Label by typing, below a notebook's cell or at Python's prompt, until the loop stops or you do.

    Each item is shown in turn. Type a class, its digit or a part of its name; or /skip, /undo or /stop.
    Each answer is stored as it is given, so call it again to go on.

    Args:
        loop: Give it a `directory`, or its labels last only as long as the Python process.
        annotator: Your name in a team. You are given items that nobody else has, and /undo takes back
            only your own answers.
    """
    if not isinstance(loop, Loop):
        raise SettingsError(
            f"label takes a Loop, not a {type(loop).__name__}: alloop.label(alloop.Loop(data))."
        )
    run_of(loop).task.require_whole_labels("Labelling by typing")
    _Sitting(loop, Seat(answers.checked_annotator(annotator))).run()


class _Sitting:
    def __init__(self, loop: Loop, seat: Seat) -> None:
        self._loop = loop
        self._seat = seat
        self._run = run_of(loop)
        self._desk = Desk(self._run.store, self._run.dataset, self._run.waiting)
        self._screen = _Cell() if in_notebook() else _Console()
        self._given: list[Annotation] = []

    def run(self) -> None:
        try:
            last_words = self._ask_each()
        finally:
            self._desk.leave(self._seat)
        self._screen.show(
            None, [_progress(self._run), last_words, "Every answer is kept: see loop.labels()."]
        )

    def _ask_each(self) -> str:
        """Returns why it ended, if that needs saying."""
        message = ""
        if self._run.store.directory is None:
            message = "This loop has no directory, so its labels are lost when Python ends."
        while items := self._ask(message):
            id = items[0].id
            names = [str(name) for name in self._run.task.classes]
            self._screen.show(views.view(self._run.dataset, id), [_progress(self._run), message])
            try:
                typed = input(_prompt(self._run, names)).strip()
            except (EOFError, KeyboardInterrupt):
                return ""
            if typed == _STOP:
                return ""
            try:
                message = self._undo() if typed == _UNDO else self._answer(id, typed, names)
            except DataError as error:
                message = f"Not saved: {error}"
        return "" if items is None else "Other people have the last items, or owe second opinions."

    def _ask(self, message: str) -> list[Item] | None:
        if not self._run.waiting():
            self._screen.show(None, [message, "Training the model and choosing the next items..."])
        return self._loop.ask(annotator=self._seat.annotator)

    def _answer(self, id: Id, typed: str, names: list[str]) -> str:
        """`names` are the classes as the prompt showed them. Returns what to say."""
        label = None if typed == _SKIP else _meant(self._run, typed, names)
        before = self._own_answer(id)
        self._loop.tell({id: label}, annotator=self._seat.annotator)
        after = self._own_answer(id)
        if after is not None and after != before:
            self._given.append(after)
        if label is None:
            return "Skipped."
        return f"Saved {self._run.task.format_cell(label)}."

    def _undo(self) -> str:
        if not self._given:
            return "Nothing to undo."
        store = self._run.store
        given = self._given.pop()
        with store.transaction():
            try:
                take_back(store, self._seat.annotator, given.id, given.seq)
            except Conflict as conflict:
                return str(conflict)
            held = leases.held_by(store, self._seat)
            if held:  # it comes next
                self._desk.hold(self._seat, [given.id, *held])
        return "Undone."

    def _own_answer(self, id: Id) -> Annotation | None:
        return own_answer(self._run.store, self._seat.annotator, id)


def _meant(run: Run, typed: str, names: list[str]) -> Label:
    task = run.task
    if not typed:
        raise DataError(f"Nothing was typed. {_SKIP} skips an item.")
    if Trait.ONE_CLASS in task.traits and typed not in names:
        found = completions(names, shortcuts(names).get(typed, typed))
        if typed in shortcuts(names) or (len(found) == 1 and not typed.isdecimal()):
            typed = found[0]
        elif len(found) > 1 and found[0].casefold() != typed.casefold():
            raise DataError(f"{typed!r} could be {listing(found)}.")
    label = task.parse_cell(typed)
    if label is None:
        raise DataError(f"{typed!r} is no label. {_SKIP} skips an item.")
    return label


def _progress(run: Run) -> str:
    stage = mode.stage(run.store)
    if stage is not None:
        return f"{counted(run.store.labelled(), 'label')}. {stage}"
    return f"{run.progress():,} of {counted(run.goal, 'label')}."


def _prompt(run: Run, names: list[str]) -> str:
    task = run.task
    choices = names[:_MOST_CLASSES_SHOWN]
    if Trait.ONE_CLASS in task.traits:
        keyed = [name if key == name else f"{key} {name}" for key, name in shortcuts(names).items()]
        choices[: len(keyed)] = keyed
    if len(names) > len(choices):
        choices.append("...")
    offered = " | ".join([*choices, _SKIP, _UNDO, _STOP])
    return printable(f"{task.answer_help} {offered}: ".lstrip())


class _Cell:
    """One display, which each item replaces."""

    def __init__(self) -> None:
        from IPython.display import display

        self._display = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, view: dict[str, Any] | None, lines: list[str]) -> None:
        status = " ".join(filter(None, lines))
        parts = [f"<p>{escape(status)}</p>"]
        text = ""
        if view is not None and "picture" in view:
            style = "min-width: 160px; max-width: 100%; max-height: 480px; object-fit: contain"
            parts.append(f'<img alt="The item to label" style="{style}" src="{view["picture"]}">')
        if view is not None and view["fields"]:
            text = views.as_one_text(view["fields"])
            # Notebooks set no formula within pre, so dollar signs stay.
            parts.append(f'<pre dir="auto" style="white-space: pre-wrap; font: inherit">{escape(text)}</pre>')
        self._display.update({"text/html": "".join(parts), "text/plain": f"{status}\n{text}"}, raw=True)


class _Console:
    def show(self, view: dict[str, Any] | None, lines: list[str]) -> None:
        if view is not None and "picture" in view:
            raise SettingsError("Pictures cannot be shown here. Use a notebook, or `alloop label --web`.")
        print(printable(" ".join(filter(None, lines))))
        if view is not None:
            print(printable(views.as_one_text(view["fields"])))
