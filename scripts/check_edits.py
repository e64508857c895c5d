"""How often a label stays with an edited text, and how often it passes to another, where ids are row numbers.

python scripts/check_edits.py PATH/TO/banking77/train.csv
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from alloop import Data
from alloop.data.core import dataset_of
from alloop.data.dataset import Dataset
from alloop.loop import answers, identity
from alloop.loop.desk import record_items
from alloop.store import edits
from alloop.store.records import Source
from alloop.store.run import Store

POOL = 4000
LABELLED = 1000
CHANGED = 400  # of the labelled rows


def pool_of(texts: list[str], classes: list[str]) -> Dataset:
    return dataset_of(Data(texts, classes=classes))


def followed(old: pd.DataFrame, new: pd.DataFrame, labelled: np.ndarray) -> pd.DataFrame:
    """The new rows that were taken for edited ones, each with the label that it was `given`."""
    classes = sorted(set(old.label))
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory))
        dataset = pool_of(old.text.tolist(), classes)
        with store.transaction():
            store.put("settings", {"task": dataset.task.name})
            store.add_classes(classes, "data")
            identity.record_pool(store, dataset)
            record_items(store, dataset, labelled.tolist())
            answers.tell(store, old.label[labelled].to_dict(), Source.SIMULATED)
        dataset = pool_of(new.text.tolist(), classes)
        start = time.process_time()
        identity.attach(store, dataset)
        seconds = time.process_time() - start
        rows = list(edits.awaiting_review(store))
        labels = store.labels()
        store.close()
    found = new.iloc[rows].assign(given=[labels[row] for row in rows])
    found.attrs["seconds"] = seconds
    return found


def main(path: str) -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    table = pd.read_csv(path).set_axis(["text", "label"], axis=1)
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    old = table[:POOL]
    others = table[POOL:]
    labelled = rng.permutation(POOL)[:LABELLED]
    changed = labelled[:CHANGED]

    def without_a_letter(text: str) -> str:
        place = rng.integers(len(text))
        return text[:place] + text[place + 1 :]

    def with_another_word(text: str) -> str:
        words = text.split()
        words[rng.integers(len(words))] = "something"
        return " ".join(words)

    cases = {}
    for name, edit in {
        "a letter dropped": without_a_letter,
        "a word replaced": with_another_word,
        "three words added": lambda text: f"{text} Thanks in advance",
    }.items():
        new = old.copy()
        new.loc[changed, "text"] = old.text[changed].map(edit)
        cases[f"{name}, in place"] = new
        cases[f"{name}, and sorted"] = new.sort_values("text")
        cases[f"{name}, rows added, and sorted"] = pd.concat([new, others]).sort_values("text")
    replaced = old.copy()
    replaced.loc[changed] = others[:CHANGED].to_numpy()
    cases["deleted, and new rows in their places"] = replaced
    cases["deleted, rows added, and sorted"] = pd.concat([old.drop(changed), others]).sort_values("text")
    for name, new in cases.items():
        found = followed(old, new, labelled)
        wrong = (found.given != found.label).sum()
        seconds = found.attrs["seconds"]
        print(
            f"{name}: {len(found)} of {CHANGED} taken for edits, {wrong} with a wrong label, {seconds:.1f} s"
        )


if __name__ == "__main__":
    main(sys.argv[1])
