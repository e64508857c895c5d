"""The masks that people gave, in a folder where they can be corrected.

The files have their pictures' names, which may since have passed to other pictures. So the folder keeps a record of
each one's item, and of the mask that was written.
"""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

from alloop import files
from alloop.data.dataset import Id
from alloop.errors import DataError, SettingsError, cause, listing
from alloop.labeling.exchange import mask_pictures
from alloop.labeling.exchange.mask_folders import (
    LABELS,
    as_segmentation,
    claim,
    own_name,
    write_mask,
)
from alloop.store.keys import sample_key
from alloop.store.run import Store
from alloop.tasks.base import Label
from alloop.tasks.segmentation.task import Segmentation

_RECORD = ".exported.json"


class Exported(NamedTuple):
    item: int  # its key in the store, which tells copies apart
    sample_key: str
    checksum: int

    def is_of(self, label: Label) -> bool:
        return self.checksum == _checksum(label)

    def id_in(self, store: Store) -> Id:
        for id, item in store.items().items():
            if item.key == self.item and sample_key(item) == self.sample_key:
                return id
        raise DataError("Its picture has since been changed or removed, or is of another run.")


def _checksum(label: Label) -> int:
    return zlib.crc32(json.dumps(label, sort_keys=True).encode())


def read_record(folder: Path) -> dict[str, Exported]:
    """By the files' names. It is empty for any other folder."""
    path = folder / _RECORD
    if not path.exists():
        return {}
    try:
        return {name: Exported(*entry) for name, entry in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({cause(error)}). Export to a new folder.") from error


def write_labels(store: Store, folder: Path, overwrite: bool) -> int:
    """Each under the name of its picture, as `load_data` reads them."""
    task = as_segmentation(store.task())
    claim(folder, task, LABELS)
    record = read_record(folder)
    taken: set[str] = set()
    labels = {own_name(id, taken): (id, task.check(label)) for id, label in store.labels().items()}
    corrected = [
        name
        for name, (_, label) in labels.items()
        if _is_corrected(folder / name, task, label, record.get(name))
    ]
    if corrected and not overwrite:
        raise SettingsError(
            f"{folder} has other masks than the run for {listing(corrected, 5)}. If they are corrections, "
            "import the folder with --overwrite first. To replace them, export with --overwrite."
        )
    # A kill must not leave a new file under the entry of the one that it replaced.
    kept = {name: entry for name, entry in record.items() if name not in labels}
    files.write(folder / _RECORD, json.dumps(kept))
    for name, (id, label) in labels.items():
        write_mask(folder / name, task, label)
        item = store.items()[id]
        record[name] = Exported(item.key, sample_key(item), _checksum(label))
    files.write(folder / _RECORD, json.dumps(record))
    return len(labels)


def _is_corrected(path: Path, task: Segmentation, label: Label, exported: Exported | None) -> bool:
    """Whether the file holds work that is nowhere else."""
    if not path.exists():
        return False
    try:
        found = mask_pictures.read_picture(task, path)
    except DataError:
        return True
    return found != label and not (exported and exported.is_of(found))
