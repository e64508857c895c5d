"""A RIS file as a table, whose inputs are the title and the abstract."""

from pathlib import Path

import pandas as pd

from alloop import files
from alloop.errors import DataError
from alloop.readers import ris
from alloop.readers.cells import Table
from alloop.readers.decoding import decode, note_doubt


class ReferenceTable(Table):
    """A row for each record. Written back as RIS, a record keeps every field that it came with."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        notes: list[str] = []
        decoded = decode(path, encoding)
        note_doubt(decoded, notes)
        self._records = ris.parse(decoded.text, path)
        rows = [ris.cells_of(record) for record in self._records]
        filled = {name for row in rows for name, cell in row.items() if cell}
        if not filled & set(ris.TEXTS):
            raise DataError(f"No record of {path} has a title (TI) or an abstract (AB).")
        names = dict.fromkeys(name for row in rows for name in row if name in filled or name in ris.TEXTS)
        columns = {name: [row.get(name, "") for row in rows] for name in names}
        super().__init__(path, columns, range(1, len(rows) + 1), "", notes)
        self.usual_inputs = dict.fromkeys(ris.TEXTS, "text")
        self.layout = {"encoding": f"the encoding {decoded.encoding}"}

    def write_completed(self, path: Path, added: pd.DataFrame) -> None:
        if path.suffix.lower() != ris.SUFFIX:
            super().write_completed(path, added)
            return
        results = added.reindex(range(len(self))).to_dict("records")
        files.write(path, ris.dumps(map(ris.with_notes, self._records, results)))
