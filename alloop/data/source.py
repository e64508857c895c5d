"""Source: what was understood of a file, a folder or a name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from alloop.data.cells import Table, fold
from alloop.data.inputs import Inputs
from alloop.data.task import Label


@dataclass
class Source:
    inputs: Inputs
    labels: Any = None  # one for each input, with None where it is unknown
    ids: Sequence[Any] | None = None
    test: "Source | None" = None
    classes: Sequence[Label] | None = None  # where the source states their order
    table: Table | None = None
    table_rows: Sequence[int] = ()  # the table's row for each input
    options: dict[str, Any] = field(default_factory=dict)  # read another file with these to read it alike
    notes: list[str] = field(default_factory=list)


class Spelling:
    """Maps typed labels to classes, whatever their spaces and letter case."""

    def __init__(self, classes: Iterable[Label]) -> None:
        self._exact = {str(label): label for label in classes}
        folded = Counter(map(fold, self._exact))
        self._folded = {fold(text): label for text, label in self._exact.items() if folded[fold(text)] == 1}

    @classmethod
    def of_cells(cls, cells: Iterable[str]) -> "Spelling":
        """Each class under its most common spelling."""
        tally = Counter(cell for cell in cells if cell)
        ranked = sorted(tally, key=lambda cell: (tally[cell], cell))
        return cls({fold(cell): cell for cell in ranked}.values())

    def __call__(self, cell: str) -> Label | None:
        if cell in self._exact:
            return self._exact[cell]
        # pandas writes 1.0 beside blanks, and a spreadsheet makes 1 of that again.
        twin = f"{cell}.0" if cell.isdecimal() else cell.removesuffix(".0") if cell[:1].isdigit() else cell
        return self._folded.get(fold(cell), self._exact.get(twin))
