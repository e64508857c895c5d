"""What the terminal shows. Users' text is never read as markup or as control characters."""

from typing import Any

from PIL import Image
from rich.color import Color
from rich.console import Console, ScreenContext
from rich.style import Style
from rich.text import Text

from alloop.errors import printable
from alloop.labeling.choices import Draft, begins_a_name, completions, safe_shortcuts, shortcuts
from alloop.labeling.session import Session, Shown, in_words

_LISTED = 8  # completions at a time
_TEXT_LINES = 12  # that a picture leaves free
_COMMANDS = (("skip", "s", "Tab"), ("undo", "u", "Ctrl-B"), ("quit", "q", "Ctrl-D"))


class Screen:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._console = Console(highlight=False)

    def alternate(self) -> ScreenContext:
        """A screen of its own, so that what was said of the data is still there afterwards."""
        return self._console.screen(hide_cursor=False)

    def say(self, text: str, style: str = "", end: str = "\n") -> None:
        self._console.print(Text(printable(text), style), end=end)

    def draw_notice(self, text: str) -> None:
        with self._console:
            self._console.clear()
            self.say(text, "dim")

    def draw(self, id: Any, suggestion: Shown, draft: Draft, message: str) -> None:
        progress = self._session.progress()
        classes = self._session.class_names()
        with self._console:  # one write, so that nothing flickers
            self._console.clear()
            self.say(f"{progress['labels']:,} of {progress['goal']:,} labelled. {message}", "bold")
            self.say(f"{progress['metric']}: {progress['accuracy']}\n\nItem {id}", "dim")
            self._draw_item(id)
            self._draw_suggestion(suggestion)
            if self._session.multiple:
                self._draw_chosen(draft)
            if shortcuts(classes) and not draft.typed:
                self._draw_shortcuts(classes, draft)
            else:
                self._draw_search(classes, draft)

    def _draw_item(self, id: Any) -> None:
        if not self._session.shows_pictures:
            self.say(self._session.text(id))
            return
        lines = max(8, self._console.height - _TEXT_LINES)
        self._console.print(_half_blocks(self._session.picture(id), self._console.width, lines))
        if self._session.fields(id):
            self.say(self._session.text(id))

    def _draw_suggestion(self, suggestion: Shown) -> None:
        self.say("")
        if suggestion is None:
            return
        line = f"The model suggests {in_words(suggestion)}."
        if self._session.multiple:
            line += " [=] start from that"
        self.say(line, "italic")

    def _draw_chosen(self, draft: Draft) -> None:
        if draft.chosen is None:
            self.say("Chosen: nothing yet. Choose every class that applies.", "dim")
        else:
            self.say(f"Chosen: {in_words(draft.chosen)}", "bold green")

    def _ticked(self, name: str, draft: Draft) -> str:
        if name in (draft.chosen or ()):
            return f"{name} ✓"
        return name

    def _draw_shortcuts(self, classes: list[str], draft: Draft) -> None:
        key_of = {name: key for key, name in safe_shortcuts(classes).items()}
        keys = [f"[{key_of.get(name, 'type')}] {self._ticked(name, draft)}" for name in classes]
        self.say("  ".join(keys), "cyan")
        commands = ["Type a name to search.", "[+] new class"]
        if self._session.multiple:
            commands += ["[Enter] save", "[-] none of these"]
        for action, letter, other_key in _COMMANDS:
            key = other_key if begins_a_name(letter, classes) else letter
            commands.append(f"[{key}] {action}")
        self.say("  ".join(commands), "dim")

    def _draw_search(self, classes: list[str], draft: Draft) -> None:
        if not draft.typed.startswith("+"):
            found = completions(classes, draft.typed)
            self._draw_completions(found, draft)
            if not found:
                self.say("No class matches. Esc clears.", "yellow")
        commands = "Tab skip, Ctrl-B undo, +name new class, Ctrl-D quit"
        if self._session.multiple:
            self.say("Type to search, Enter to add or remove. Enter alone saves; - is none of these.", "dim")
            self.say(commands, "dim")
        else:
            self.say(f"Type to search, Enter to choose. {commands}", "dim")
        self.say(f"Class: {draft.typed}", end="")

    def _draw_completions(self, found: list[str], draft: Draft) -> None:
        highlighted = draft.highlighted(found)
        first = 0
        if highlighted is not None:
            first = max(0, found.index(highlighted) - _LISTED + 1)
        for name in found[first : first + _LISTED]:
            if name == highlighted:
                self.say(f"> {self._ticked(name, draft)}", "bold cyan")
            else:
                self.say(f"  {self._ticked(name, draft)}", "cyan")


def _half_blocks(image: Image.Image, columns: int, lines: int) -> Text:
    """A picture in characters, two pixels to a cell."""
    zoom = min(columns / image.width, 2 * lines / image.height, 4)
    width = max(1, int(zoom * image.width))
    height = 2 * max(1, int(zoom * image.height / 2))
    pixels: Any = image.convert("RGB").resize((width, height)).load()
    text = Text(no_wrap=True)
    for y in range(0, height, 2):
        for x in range(width):
            upper = Color.from_rgb(*pixels[x, y])
            lower = Color.from_rgb(*pixels[x, y + 1])
            text.append("▀", Style(color=upper, bgcolor=lower))
        text.append("\n")
    return text
