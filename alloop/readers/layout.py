"""Layout: what the user has said of how a table lies in its file."""

from collections.abc import Sequence
from dataclasses import dataclass

from alloop.errors import SettingsError
from alloop.text import fold

OPTIONS = ("encoding", "sheet", "header", "separator")
_TAB_NAMES = ("tab", "\\t")


@dataclass(frozen=True)
class Layout:
    """Whatever is None is guessed.

    Attributes:
        encoding: Of a text file.
        sheet: A workbook's sheet, by name or by number from 1.
        header: The header's row, from 1. True is the first filled row, and False or 0 says there is none.
        separator: One character, or "" where each line is one cell.
        wanted: Names of columns that will be asked for. They show which sheet and header are meant.
        for_spans: Offsets point into its texts. So no space is dropped, and lines that end in tags are CoNLL.
    """

    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    separator: str | None = None
    wanted: Sequence[str] = ()
    for_spans: bool = False

    def __post_init__(self) -> None:
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            raise SettingsError(
                f"header must be a row's number from 1, or False (--header 0) for none, not {self.header!r}."
            )
        if self.separator in _TAB_NAMES:
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not _can_separate(self.separator):
            raise SettingsError(
                f"separator must be one character other than a quote, or 'tab', not {self.separator!r}."
            )

    def count_wanted(self, cells: Sequence[str]) -> int:
        """How many of the wanted names these cells hold."""
        if not self.wanted:
            return 0
        return len(set(map(fold, self.wanted)) & set(map(fold, cells)))


def _can_separate(separator: object) -> bool:
    return isinstance(separator, str) and len(separator) <= 1 and separator not in ('"', "\n", "\r", "\0")
