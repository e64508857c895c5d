"""Regression with several outputs on three of Mulan's tables, and what other units for one output change.

Usage: python scripts/benchmarks/several_outputs.py FOLDER

FOLDER is data/multi-target of github.com/tsoumakas/mulan at 43f6389.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd
from scipy.io import arff
from sklearn.ensemble import RandomForestRegressor

import alloop

OUTPUTS = {"wq": 14, "enb": 2, "atp1d": 6}  # the last columns of each
MODELS = {"default": None, "mlp": "mlp", "forest": RandomForestRegressor(30, max_features=0.3)}
POOL_SHARE = 0.7


def load(path: Path, factor: float = 1.0) -> alloop.Data:
    """With the first output multiplied by `factor`."""
    records, _ = arff.loadarff(path)
    table = pd.DataFrame(records).sample(frac=1, random_state=0, ignore_index=True)
    labels = table.iloc[:, -OUTPUTS[path.stem] :].copy()
    labels.iloc[:, 0] *= factor
    inputs = table.drop(columns=labels.columns)
    cut = round(POOL_SHARE * len(table))
    return alloop.Data(inputs[:cut], labels[:cut], test=(inputs[cut:], labels[cut:]), task="regression")


def with_all_labels(data: alloop.Data, model: object) -> float:
    return alloop.Loop(data, model, "random", initial=len(data)).run()["relative_rmse"].iloc[0]


def main() -> None:
    warnings.simplefilter("ignore", alloop.AlloopWarning)  # the forest's, which this measures
    for name in OUTPUTS:
        path = Path(sys.argv[1]) / f"{name}.arff"
        data = load(path)
        rescaled = load(path, 1000)
        print(f"{name}: {len(data)} rows to train on. Relative RMSE as it is, and with one output x 1,000:")
        for label, model in MODELS.items():
            print(f"  {label}: {with_all_labels(data, model):.3f}, {with_all_labels(rescaled, model):.3f}")
        result = alloop.compare(
            data, strategies=["random", "auto"], seeds=6, initial=30, query_size=30, budget=90
        )
        columns = ["strategy", "mean_relative_rmse", "gain", "gain_low", "gain_high"]
        print(result.summary[columns].round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
