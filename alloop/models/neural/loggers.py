"""A user's Lightning loggers. They get one entry a round, and apart from that the steps of each fit."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from lightning.fabric.utilities.cloud_io import get_filesystem
from lightning.pytorch.loggers.csv_logs import ExperimentWriter
from lightning.pytorch.loggers.logger import DummyLogger

from alloop.errors import listing, warn
from alloop.models.base import Occasion
from alloop.models.neural.callbacks import is_a

_WITH_SERIES = ("TensorBoardLogger", "WandbLogger", "MLFlowLogger")  # each name has its own steps there


class _StepsFile(ExperimentWriter):
    """Beside a CSVLogger's metrics.csv, whose one column of steps is taken by the labels."""

    NAME_METRICS_FILE = "steps.csv"

    def _check_log_dir_exists(self) -> None:
        """Lightning's would warn of the logger's other files."""


class _Located(DummyLogger):
    """It records nothing, but a ModelCheckpoint without a dirpath still finds the logger's folder."""

    name = version = save_dir = None  # in place of properties

    def __init__(self, logger: Any) -> None:
        super().__init__()
        self.name = logger.name
        self.version = logger.version
        self.save_dir = logger.save_dir

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (SimpleNamespace(name=self.name, version=self.version, save_dir=self.save_dir),)


class Loggers:
    def __init__(self, loggers: list[Any]) -> None:
        self.given = loggers
        self._is_open = False
        self._depth = 0  # of `finalizing`
        self._has_fitted = False

    def __bool__(self) -> bool:
        return bool(self.given)

    def silenced(self) -> "Loggers":
        """As many loggers, which take any call and record nothing."""
        return Loggers([DummyLogger() for _ in self.given])

    def for_worker(self) -> "Loggers":
        """Silenced too. Only loggers that write files are asked for their place, since others would connect."""
        self._open_files()  # before a worker's checkpoints arrive in their folder
        silenced = self.silenced()
        for position, logger in enumerate(self.given):
            if is_a(logger, "CSVLogger", "TensorBoardLogger") or isinstance(logger, _Located):
                silenced.given[position] = _Located(logger)
        return silenced

    def _open_files(self) -> None:
        for logger in self.given:
            if is_a(logger, "CSVLogger"):
                _steps_file(logger)

    def log(self, numbers: Mapping[str, float], step: int) -> None:
        self._open_files()
        self._is_open = True
        for logger in self.given:
            logger.log_metrics(numbers, step)
            logger.save()

    @contextmanager
    def finalizing(self) -> Iterator[None]:
        """The outermost ends as a Trainer's fit does, if anything was trained or logged meanwhile."""
        status = "failed"
        self._depth += 1
        try:
            yield
            status = "success"
        finally:
            self._depth -= 1
            if self._is_open and not self._depth:
                self._is_open = False
                with ExitStack() as stack:  # one that fails does not keep the others from it
                    for logger in reversed(self.given):
                        stack.callback(logger.finalize, status)

    def for_fit(self, package: Any, occasion: Occasion) -> list[Any]:
        """Stand-ins for a Trainer of this package."""
        self._open_files()
        self._is_open = True
        is_first = not self._has_fitted
        self._has_fitted = True
        return [_stand_in(package, logger, occasion, is_first) for logger in self.given]


def _steps_file(logger: Any) -> _StepsFile:
    """It lasts as long as the logger's own file, which may serve several loops."""
    if "_alloop_steps" not in vars(logger):
        names = [_StepsFile.NAME_METRICS_FILE]
        if vars(logger).get("_experiment") is None:  # or else the logger is writing these already
            names += [ExperimentWriter.NAME_METRICS_FILE, ExperimentWriter.NAME_HPARAMS_FILE]
        _set_aside(logger.log_dir, names)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Experiment logs directory")  # nothing is left to delete
            vars(logger)["_alloop_steps"] = _StepsFile(logger.experiment.log_dir)
    return vars(logger)["_alloop_steps"]


def _set_aside(folder: str, names: list[str]) -> None:
    """Earlier logs get a number, since a CSVLogger with a fixed version would delete them."""
    files = get_filesystem(folder)
    taken = [name for name in names if files.isfile(f"{folder}/{name}")]
    if not taken:
        return
    for number in itertools.count(1):
        new_names = {name: name.replace(".", f"-v{number}.") for name in names}
        if not any(files.exists(f"{folder}/{name}") for name in new_names.values()):
            break
    for name in taken:
        files.mv(f"{folder}/{name}", f"{folder}/{new_names[name]}")
    warn(f"{folder} holds earlier logs. They are kept as {listing(new_names[name] for name in taken)}.")


def _stand_in(package: Any, logger: Any, occasion: Occasion, is_first: bool) -> Any:
    """The logger for one fit, whose steps restart at zero and would scramble the curve against labels."""
    is_csv = is_a(logger, "CSVLogger")

    class StandIn(package.loggers.Logger):
        __class__ = property(lambda self: type(logger))  # type: ignore[assignment]  # for users' isinstance
        name = property(lambda self: logger.name)
        version = property(lambda self: logger.version)
        root_dir = property(lambda self: logger.root_dir)
        log_dir = property(lambda self: logger.log_dir)
        save_dir = property(lambda self: logger.save_dir)
        group_separator = property(lambda self: logger.group_separator)

        def __getattr__(self, name: str) -> Any:  # such as experiment and log_image
            return getattr(logger, name)

        def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
            if is_csv:
                _steps_file(logger).log_metrics({**metrics, "fit": occasion.title}, step)
            elif is_a(logger, *_WITH_SERIES):
                logger.log_metrics({f"{occasion.title}/{name}": metrics[name] for name in metrics}, step)

        def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
            if is_first:
                logger.log_hyperparams(*args, **kwargs)

        def log_graph(self, *args: Any, **kwargs: Any) -> None:
            if is_first:
                logger.log_graph(*args, **kwargs)

        def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
            logger.after_save_checkpoint(checkpoint_callback)

        def save(self) -> None:
            if is_csv:
                _steps_file(logger).save()

        def finalize(self, status: str) -> None:
            self.save()

    return StandIn()
