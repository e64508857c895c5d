"""Labelling in a notebook's cell. It asks through `input`, which needs no widget and works on remote kernels."""

from html import escape
from typing import Any

from alloop.data import views
from alloop.data.dataset import Id
from alloop.errors import DataError, SettingsError, listing, printable
from alloop.labeling.choices import completions, shortcuts
from alloop.loop import answers
from alloop.loop.loop import Loop, run_of
from alloop.loop.run import Run
from alloop.progress import in_notebook
from alloop.tasks.base import Label, Trait

_SKIP = "/skip"
_UNDO = "/undo"
_STOP = "/stop"
_MOST_CLASSES_SHOWN = 100


def label(loop: Loop) -> None:
    """Label by typing, below a notebook's cell or at Python's prompt, until the loop stops or you do.

    Each item is shown in turn. Type a class, its digit or a part of its name; or /skip, /undo or /stop.
    Each answer is stored as it is given, so call it again to go on.

    Args:
        loop: Give it a `directory`, or its labels last only as long as the Python process.
    """
    if not isinstance(loop, Loop):
        raise SettingsError(
            f"label takes a Loop, not a {type(loop).__name__}: alloop.label(alloop.Loop(data))."
        )
    _Sitting(loop).run()


class _Sitting:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._run = run_of(loop)
        self._screen = _Cell() if in_notebook() else _Console()
        self._answered: list[Id] = []

    def run(self) -> None:
        message = ""
        if self._run.store.directory is None:
            message = "This loop has no directory, so its labels are lost when Python ends."
        while (id := self._next_id(message)) is not None:
            self._screen.show(views.view(self._run.dataset, id), [_progress(self._run), message])
            try:
                typed = input(_prompt(self._run)).strip()
            except (EOFError, KeyboardInterrupt):
                break
            if typed == _STOP:
                break
            try:
                message = self._act(id, typed)
            except DataError as error:
                message = f"Not saved: {error}"
        self._screen.show(None, [_progress(self._run), "Every answer is kept: see loop.labels()."])

    def _next_id(self, message: str) -> Id | None:
        if not self._run.waiting():
            self._screen.show(None, [message, "Training the model and choosing the next items..."])
        items = self._loop.ask()
        return items[0].id if items else None

    def _act(self, id: Id, typed: str) -> str:
        """Returns what to say."""
        if typed == _UNDO:
            if not self._answered:
                return "Nothing to undo."
            answers.undo(self._run.store, self._answered.pop())
            return "Undone."
        label = None if typed == _SKIP else _meant(self._run, typed)
        self._loop.tell({id: label})
        self._answered.append(id)
        if label is None:
            return "Skipped."
        return f"Saved {self._run.task.format_cell(label)}."


def _meant(run: Run, typed: str) -> Label:
    task = run.task
    if not typed:
        raise DataError(f"Nothing was typed. {_SKIP} skips an item.")
    names = [str(name) for name in task.classes]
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
    goal = run.settings.room(0, len(run.dataset))
    return f"{run.store.spent():,} of {goal:,} labels."


def _prompt(run: Run) -> str:
    task = run.task
    names = [str(name) for name in task.classes]
    choices = names[:_MOST_CLASSES_SHOWN]
    if Trait.ONE_CLASS in task.traits and shortcuts(names):
        choices = [name if key == name else f"{key} {name}" for key, name in shortcuts(names).items()]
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
