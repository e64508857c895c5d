"""How long a large completed table takes to write and to import, and how much room its record takes.

Usage: python scripts/benchmarks/corrections.py [ROWS]
The texts are generated, and have 77 classes. Before each import, 1,000 predictions are changed.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from alloop.labeling.exchange.importing import import_answers
from alloop.labeling.exchange.results import write_results
from alloop.labeling.project import Project
from alloop.loop.run import Run

CLASSES = 77
KNOWN = 1000
CHANGED = 1000


def generated(count: int, rng: np.random.Generator) -> pd.DataFrame:
    classes = rng.integers(CLASSES, size=count)
    words = (classes[:, None] * 5 + rng.integers(20, size=(count, 8))).tolist()
    texts = [" ".join(f"word{number}" for number in row) for row in words]
    table = pd.DataFrame({"text": texts, "label": [f"class-{number}" for number in classes]})
    table.loc[KNOWN:, "label"] = None
    return table


def main(count: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    generated(count, rng).to_csv(folder / "data.csv", index=False)
    directory = folder / "run"
    project = Project.read(directory, str(folder / "data.csv"))
    settings = {"model": make_pipeline(CountVectorizer(), MultinomialNB()), "strategy": "random"}
    run = Run.open(project.dataset, settings, directory)
    run.ask()
    for dropped in ([], ["alloop_key"]):
        start = time.process_time()
        write_results(project, run)
        print(f"Trained and wrote {count:,} rows in {time.process_time() - start:.1f} processor seconds")
        table = pd.read_csv(directory / "labelled.csv", dtype=str)
        is_open = (table.alloop_source == "prediction") & (table.alloop_label != "class-0")
        table.loc[rng.choice(table.index[is_open], CHANGED, replace=False), "alloop_label"] = "class-0"
        table.drop(columns=dropped).sample(frac=1, random_state=0).to_csv(folder / "mine.csv", index=False)
        start = time.process_time()
        outcome = import_answers(directory, folder / "mine.csv", overwrite=False)
        print(f"Imported it without {dropped} in {time.process_time() - start:.1f}. {outcome.summary()}")
    print(f"The table takes {(directory / 'labelled.csv').stat().st_size / 1e6:.1f} MB")
    for path in sorted((directory / ".alloop" / "tables").iterdir()):
        print(f"{path.name} takes {path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(scratch))
