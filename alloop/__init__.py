"""Active learning on PyTorch Lightning. The names in __all__ are public; everything else is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from alloop.errors import (
    AlloopError,
    AlloopWarning,
    BusyError,
    DataError,
    MismatchError,
    ModelError,
    OracleError,
    SettingsError,
    StoreError,
    StrategyError,
)

if TYPE_CHECKING:
    from alloop.data.core import Data
    from alloop.labeling.exchange.masks import export_masks, import_masks
    from alloop.labeling.notebook import label
    from alloop.loop.loop import Loop
    from alloop.loop.oracles import Pause
    from alloop.models.saved import load_model
    from alloop.readers.load import load_data
    from alloop.reports.results import compare, study_prioritization, study_retraining
    from alloop.reports.wins import win_matrix
    from alloop.strategies.base import Strategy
    from alloop.strategies.contract import check_strategy
    from alloop.strategies.custom import acquisition
    from alloop.strategies.faults import apfd
    from alloop.strategies.modal_export import modal_query
    from alloop.strategies.pool import selection
    from alloop.strategies.prioritize import prioritize
    from alloop.strategies.registry import strategy
    from alloop.studies.estimation.api import estimate_accuracy

__version__ = "0.2.0"
__all__ = [
    "AlloopError",
    "AlloopWarning",
    "BusyError",
    "Data",
    "DataError",
    "Loop",
    "MismatchError",
    "ModelError",
    "OracleError",
    "Pause",
    "SettingsError",
    "StoreError",
    "Strategy",
    "StrategyError",
    "acquisition",
    "apfd",
    "check_strategy",
    "compare",
    "estimate_accuracy",
    "export_masks",
    "import_masks",
    "label",
    "load_data",
    "load_model",
    "modal_query",
    "prioritize",
    "selection",
    "strategy",
    "study_prioritization",
    "study_retraining",
    "win_matrix",
]

# Imported on first use, so that `alloop --help` needs no torch and prioritizing no Lightning.
_HOMES = {
    "Data": "data.core",
    "Loop": "loop.loop",
    "Pause": "loop.oracles",
    "Strategy": "strategies.base",
    "acquisition": "strategies.custom",
    "apfd": "strategies.faults",
    "check_strategy": "strategies.contract",
    "compare": "reports.results",
    "estimate_accuracy": "studies.estimation.api",
    "export_masks": "labeling.exchange.masks",
    "import_masks": "labeling.exchange.masks",
    "label": "labeling.notebook",
    "load_data": "readers.load",
    "load_model": "models.saved",
    "modal_query": "strategies.modal_export",
    "prioritize": "strategies.prioritize",
    "selection": "strategies.pool",
    "strategy": "strategies.registry",
    "study_prioritization": "reports.results",
    "study_retraining": "reports.results",
    "win_matrix": "reports.wins",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'alloop' has no attribute {name!r}")
    return getattr(import_module(f"alloop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
