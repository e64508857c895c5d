"""What the terminal shows. Users' text is never read as markup or as control characters."""

from functools import lru_cache
from typing import Any

from PIL import Image
from rich.cells import cell_len
from rich.color import Color
from rich.console import Console, ScreenContext
from rich.style import Style
from rich.text import Text

from alloop.data import views
from alloop.errors import printable
from alloop.labeling import guidelines
from alloop.labeling.choices import FEW, Draft, begins_a_name, completions
from alloop.labeling.session import Session, in_words
from alloop.labeling.terminal.place import Place, Question
from alloop.store.flags import MAX_NOTE

_LISTED = 8  # completions at a time
_FEWEST_LINES = 3  # of an item at a time
_FEWEST_PICTURE_LINES = 8
_LONGEST_FAILURE = 200  # characters
_COMMANDS = (
    ("guidelines", "?", "Ctrl-G"),
    ("flag", "!", "Ctrl-F"),
    ("skip", "s", "Tab"),
    ("undo", "u", "Ctrl-B"),
    ("quit", "q", "Ctrl-D"),
)
_NO_GUIDELINES = "There are no guidelines yet. The owner gives them with --guidelines FILE, or on the page."


class Screen:
    """Between its first lines and the keys, it shows as much of the item or the guide as there is room for."""

    def __init__(self, session: Session, place: Place) -> None:
        self._session = session
        self._place = place
        self._console = Console(highlight=False)
        self._top = 0  # the first of the lines that are shown
        self._room = 1
        self._line_count = 0
        self.shows_guide = False

    def alternate(self) -> ScreenContext:
        """A screen of its own, so that what was said of the data is still there afterwards."""
        return self._console.screen(hide_cursor=False)

    def toggle_guide(self) -> None:
        self.shows_guide = not self.shows_guide
        self.turn_to_start()

    def turn_to_start(self) -> None:
        self._top = 0

    def turn_forward(self) -> None:
        """From the end, back to the start."""
        self._top += self._room
        if self._top >= self._line_count:
            self._top = 0

    def turn_back(self) -> None:
        self._top = max(0, self._top - self._room)

    def news(self) -> tuple[Any, ...]:
        """What may change without a key."""
        return self._console.size, self._session.is_training, self._session.error, self._place.is_lost

    def draw_notice(self, text: str) -> None:
        self._show([_line(text, "dim")])

    def draw(
        self, question: Question, classes: list[str], keys: dict[str, str], draft: Draft, message: str
    ) -> None:
        header = self._header(question, message)
        if self.shows_guide:
            footer = [_line(""), _line("Any other key goes back to the item.", "dim")]
        else:
            footer = [_line(""), *self._about(question, draft), *self._prompt(classes, keys, draft)]
        used = sum(len(text.wrap(self._console, self._console.width)) for text in [*header, *footer])
        room = self._console.height - used - 1
        body = self._guide() if self.shows_guide else self._item(question, room)
        self._show([*header, *self._page(body, room), *footer])

    def _show(self, lines: list[Text]) -> None:
        with self._console:  # one write, so that nothing flickers
            self._console.clear()
            for number, text in enumerate(lines, 1):
                self._console.print(text, end="" if number == len(lines) else "\n")
            if not self._console.is_terminal:
                self._console.print()

    def _header(self, question: Question, message: str) -> list[Text]:
        session = self._session
        progress = session.progress()
        lines = [
            _line(f"{_tally(progress)} {message}", "bold"),
            _line(f"{progress['metric']}: {progress['accuracy']}", "dim"),
        ]
        if (error := session.error) is not None:
            lines.append(_line(f"Training failed, and is tried again: {error[:_LONGEST_FAILURE]}", "yellow"))
        elif session.may_stop:
            lines.append(_line("More labels would add little, so you can stop.", "green"))
        else:  # the line is always there, or the item would jump under its reader
            lines.append(_line("The model is training." if session.is_training else "", "dim"))
        title = f"Item {question.id}"
        count = self._place.edited_count
        if self.shows_guide:
            title = "Guidelines"
        elif question.before is not None:
            title += f" was edited since it was labelled; {count:,} left. [Ctrl-E] back"
        elif self._place.is_lost:
            title += " has meanwhile been answered or taken elsewhere."
        elif count:
            title += f"   [Ctrl-E] confirm the labels of edited rows ({count:,})"
        return [*lines, _line(title, "dim")]

    # The item and the guide

    def _item(self, question: Question, room: int) -> list[Text]:
        session = self._session
        lines = list(self._wrapped(session.text(question.id))) if session.fields(question.id) else []
        for name, cell in session.context(question.id).items():
            lines += self._wrapped(f"{name}: {cell}", "dim")
        if question.before:
            lines += self._wrapped(f"\nWhen it was labelled:\n{views.as_one_text(question.before)}", "dim")
        if not session.shows_pictures:
            return lines
        height = max(_FEWEST_PICTURE_LINES, room - len(lines))
        return [*_half_blocks(session.picture(question.id), self._console.width, height), *lines]

    def _guide(self) -> list[Text]:
        lines = list(self._wrapped(guidelines.get(self._session.store) or _NO_GUIDELINES))
        descriptions = self._session.descriptions()
        if descriptions:
            lines.append(_line(""))
        for name, description in descriptions.items():
            lines += self._wrapped(f"{name}: {description}", "cyan")
        return lines

    def _wrapped(self, text: str, style: str = "") -> tuple[Text, ...]:
        return _wrapped(self._console, self._console.width, text, style)

    def _page(self, lines: list[Text], room: int) -> list[Text]:
        self._line_count = len(lines)
        self._room = max(_FEWEST_LINES, room - 1)
        if len(lines) <= self._room + 1 or not self._console.is_terminal:
            self._room = len(lines)
            return lines
        self._top = min(self._top, len(lines) - 1)
        shown = lines[self._top : self._top + self._room]
        last = self._top + len(shown)
        position = f"Lines {self._top + 1:,} to {last:,} of {len(lines):,}. [Space] on  [PgUp] back"
        return [*shown, _line(position, "reverse")]

    # What lies below it

    def _about(self, question: Question, draft: Draft) -> list[Text]:
        lines = []
        start_from_it = " [=] start from that" if self._session.multiple else ""
        if (note := self._place.note(question)) is not None and draft.note is None:
            lines.append(_line(f"Flagged. {note}", "yellow"))
        if (suggestion := self._place.suggestion(question)) is not None:
            lines.append(_line(f"The model suggests {in_words(suggestion)}.{start_from_it}", "italic"))
        if (standing := self._place.standing(question)) is not None:
            lines.append(_line(f"Its label is {in_words(standing)}. [Enter] keep it{start_from_it}", "bold"))
        if self._session.multiple and draft.chosen is None:
            lines.append(_line("Chosen: nothing yet. Choose every class that applies.", "dim"))
        elif draft.chosen is not None:
            lines.append(_line(f"Chosen: {in_words(draft.chosen)}", "bold green"))
        return lines

    def _prompt(self, classes: list[str], keys: dict[str, str], draft: Draft) -> list[Text]:
        if draft.note is not None:
            help = (
                f"A note for the owner, of up to {MAX_NOTE:,} characters. Enter flags the item, and Esc does "
                "not. To take a flag away, empty its note."
            )
            return [_line(help, "dim"), _line(f"Note: {draft.note}")]
        key_of = {name: key for key, name in keys.items() if not begins_a_name(key, classes)}
        if len(classes) <= FEW and not draft.typed:
            return self._shortcuts(classes, key_of, draft)
        return self._search(classes, key_of, draft)

    def _packed(self, entries: list[str], style: str) -> Text:
        """Lines break between the entries, so that each key stays beside its class."""
        lines = entries[:1]
        for entry in entries[1:]:
            if cell_len(f"{lines[-1]}  {entry}") <= self._console.width:
                lines[-1] += f"  {entry}"
            else:
                lines.append(entry)
        return _line("\n".join(lines), style)

    def _shortcuts(self, classes: list[str], key_of: dict[str, str], draft: Draft) -> list[Text]:
        keys = [f"[{key_of.get(name, 'type')}] {_ticked(name, draft)}" for name in classes]
        commands = ["Type a name to search.", "[+] new class"]
        if self._session.multiple:
            commands += ["[Enter] save", "[-] none of these"]
        usual = [
            f"[{other_key if begins_a_name(key, classes) else key}] {action}"
            for action, key, other_key in _COMMANDS
        ]
        return [
            self._packed(keys, "cyan"),
            self._packed(commands, "dim"),
            self._packed(usual, "dim"),
        ]

    def _search(self, classes: list[str], key_of: dict[str, str], draft: Draft) -> list[Text]:
        lines = []
        if key_of and not draft.moves:
            keys = [f"[{key}] {_ticked(name, draft)}" for name, key in key_of.items()]
            lines.append(self._packed([*keys, f"and {len(classes) - len(keys):,} more"], "cyan"))
        elif not draft.typed.startswith("+"):
            found = completions(classes, draft.typed)
            lines += _completions(found, draft) or [_line("No class matches. Esc clears.", "yellow")]
        if self._session.multiple:
            help = "Type to search, Enter to add or remove. Enter alone saves; - is none of these."
        else:
            help = "Type to search, Enter to choose."
        commands = ", ".join(f"{key} {action}" for action, _, key in _COMMANDS)
        lines += [_line(f"{help} +name adds a class.", "dim"), _line(commands, "dim")]
        return [*lines, _line(f"Class: {draft.typed}")]


def _tally(progress: dict[str, Any]) -> str:
    step = progress["finishing"]
    if step is None:
        return f"{progress['labels']:,} of {progress['goal']:,} labelled."
    if step == 0:  # before the first step and after the last, there is no goal to show
        return f"{progress['labels']:,} labelled."
    return f"{progress['labels']:,} of about {progress['goal']:,} labelled; step {step} of 3."


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


@lru_cache(maxsize=32)  # a long item is drawn again at every key
def _wrapped(console: Console, width: int, text: str, style: str) -> tuple[Text, ...]:
    return tuple(_line(text, style).wrap(console, width))


def _ticked(name: str, draft: Draft) -> str:
    if name in (draft.chosen or ()):
        return f"{name} ✓"
    return name


def _completions(found: list[str], draft: Draft) -> list[Text]:
    highlighted = draft.highlighted(found)
    first = 0
    if highlighted is not None:
        first = max(0, found.index(highlighted) - _LISTED + 1)
    lines = []
    for name in found[first : first + _LISTED]:
        if name == highlighted:
            lines.append(_line(f"> {_ticked(name, draft)}", "bold cyan"))
        else:
            lines.append(_line(f"  {_ticked(name, draft)}", "cyan"))
    return lines


def _half_blocks(image: Image.Image, columns: int, lines: int) -> list[Text]:
    """A picture in characters, two pixels to a cell."""
    zoom = min(columns / image.width, 2 * lines / image.height, 4)
    width = max(1, int(zoom * image.width))
    height = 2 * max(1, int(zoom * image.height / 2))
    pixels: Any = image.convert("RGB").resize((width, height)).load()
    rows = []
    for y in range(0, height, 2):
        text = Text(no_wrap=True)
        for x in range(width):
            upper = Color.from_rgb(*pixels[x, y])
            lower = Color.from_rgb(*pixels[x, y + 1])
            text.append("▀", Style(color=upper, bgcolor=lower))
        rows.append(text)
    return rows
