"""Printing for a person."""

from alloop.errors import printable


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


def show(lines: dict[str, str], indent: str = "") -> None:
    """Names and values in two columns."""
    width = max(map(len, lines), default=0)
    for name, text in lines.items():
        say(f"{indent}{name:<{width}}  {text}")
