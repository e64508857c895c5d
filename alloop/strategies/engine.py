"""Runs strategies over one shared pass, and breaks their ties by the seed."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from alloop.data.inputs import chunks
from alloop.errors import SettingsError
from alloop.seeds import stream
from alloop.signals.batch import Layers, Needs, RowBuffer, Signals, worth_keeping
from alloop.signals.reference import Reference, ReferenceSet, gather
from alloop.signals.source import Consumer, SignalSource, scan_in_pieces
from alloop.strategies.base import Reduce, Strategy
from alloop.strategies.bulk import Backlog, InBulk
from alloop.strategies.context import Candidates, Context
from alloop.strategies.cross_check import Checker, CrossCheck
from alloop.strategies.geometry import narrowed
from alloop.strategies.guards import blaming, checked_selection, checked_values, refuse_nan
from alloop.strategies.ranking import Selection
from alloop.strategies.registry import check_applies
from alloop.strategies.requirements import layers_read, reference_needs
from alloop.strategies.spreading import spread

_MOST_KEPT = 20_000  # of more rows, the features that a selection needs are computed a second time


@dataclass
class _Stopwatch:
    seconds: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


@dataclass(eq=False)
class _Reducer:
    """A prepared strategy. It serves all that have its reduction key."""

    strategy: Strategy
    prepared: Reduce | Checker
    setup_seconds: float

    def for_pass(self, source: SignalSource, rows: np.ndarray) -> Reduce:
        if isinstance(self.prepared, Checker):
            return self.prepared.reading(source, rows)
        return self.prepared


@dataclass
class _Column:
    """What one reducer gave for each row, and how long that took."""

    reduce: Reduce
    buffer: RowBuffer
    stopwatch: _Stopwatch


@dataclass
class Scores:
    """What one pass over some rows gave. The lists have an entry for each strategy."""

    source: SignalSource
    rows: np.ndarray
    values: list[Tensor]
    seconds: list[float]  # as if the strategy had run alone, but with a shared pass counted in full
    outputs: Tensor  # empty unless they were asked for
    predictions: Tensor  # likewise
    features: dict[Layers, Tensor]


@dataclass
class TimedSelection:
    selection: Selection
    setup_seconds: float
    score_seconds: float


class Engine:
    """Prepares strategies on a reference once, and then ranks any number of sources.

    Args:
        strategies: They share each pass.
        source: Says which task it is.
        labelled: The reference, if there is one.
        seed: Of the strategies' randomness and of their ties.
    """

    def __init__(
        self, strategies: Sequence[Strategy], source: SignalSource, labelled: ReferenceSet | None, seed: int
    ) -> None:
        self._strategies = strategies
        self._labelled = labelled
        self._seed = seed
        for strategy in strategies:
            check_applies(strategy, source.task)
            layers_read(strategy)  # refuses hooks that fail or are malformed
            _check_reference(strategy, labelled)
        self.reference = Reference(source.task)
        self._gathering = _Stopwatch()
        needs = [need for strategy in strategies for need in reference_needs(strategy)]
        if needs and labelled is not None:
            with self._gathering.running():
                self.reference = gather(labelled, needs, seed)
        self._reducers: list[_Reducer] = []
        for strategy in strategies:
            self._reducers.append(self._reducer_for(strategy))

    def _reducer_for(self, strategy: Strategy) -> _Reducer:
        stopwatch = _Stopwatch()
        with blaming(strategy):
            key = strategy.reduction_key()
            for reducer in self._reducers:
                if reducer.strategy.reduction_key() == key:
                    return reducer
            with stopwatch.running():
                prepared = self._prepare(strategy)
        return _Reducer(strategy, prepared, stopwatch.seconds)

    def _prepare(self, strategy: Strategy) -> Reduce | Checker:
        rng = stream(self._seed, "prepare")
        if isinstance(strategy, CrossCheck):  # the one strategy that reads the inputs themselves
            assert self._labelled is not None
            return Checker(strategy, self._labelled, rng)
        return strategy.prepare(Context(self.reference, rng, np.arange(0)))

    @property
    def notes(self) -> list[str]:
        """Sentences on what was guessed in preparing."""
        return [reducer.prepared.note for reducer in self._reducers if isinstance(reducer.prepared, Checker)]

    def measure(
        self, source: SignalSource, rows: np.ndarray, outputs: bool = False, predictions: bool = False
    ) -> Scores:
        """Reduce `rows` for all strategies. The model's outputs or predictions are kept if asked for."""
        kept_layers = [layers for layers in (strategy.kept() for strategy in self._strategies) if layers]
        reads_outputs = bool(kept_layers) or any(strategy.balanced for strategy in self._strategies)
        keep_outputs = outputs or (reads_outputs and worth_keeping(len(rows), source.task))
        kept_outputs = RowBuffer(len(rows))
        kept_predictions = RowBuffer(len(rows))
        features = {}
        if len(rows) <= _MOST_KEPT:
            features = {layers: RowBuffer(len(rows)) for layers in kept_layers}

        def keep(signals: Signals) -> None:
            if keep_outputs:
                kept_outputs.extend(signals.outputs.cpu())
            if predictions:
                kept_predictions.extend(signals.predictions.cpu())
            for layers, buffer in features.items():
                buffer.extend(narrowed(signals.activations(layers)))

        for_keeping = Needs(keep_outputs or predictions, layers=sum(features, ()))
        first, *others = self._reducers_by_pass()
        columns = self._reduce(first, source, rows, for_keeping, keep)
        for reducers in others:
            columns |= self._reduce(reducers, source, rows, Needs(outputs=False), lambda signals: None)
        return Scores(
            source,
            rows,
            [columns[reducer].buffer.values for reducer in self._reducers],
            [columns[reducer].stopwatch.seconds for reducer in self._reducers],
            kept_outputs.values,
            kept_predictions.values,
            {layers: buffer.values for layers, buffer in features.items()},
        )

    def _reducers_by_pass(self) -> list[list[_Reducer]]:
        """Sampling has a pass of its own, or the others would be charged for it. So have shared dropout masks."""
        plain = []
        sampling = []
        sharing = []
        for reducer in self._reducers:
            needs = reducer.strategy.needs()
            if not needs.passes:
                plain.append(reducer)
            elif needs.shared_masks:
                sharing.append(reducer)
            else:
                sampling.append(reducer)
        passes = [reducers for reducers in (sampling, sharing) if reducers]
        if passes and not any(reducer.strategy.needs().runs_model for reducer in plain):
            return [plain + passes[0], *passes[1:]]
        return [plain, *passes]

    def _reduce(
        self, reducers: list[_Reducer], source: SignalSource, rows: np.ndarray, also: Needs, keep: Consumer
    ) -> dict[_Reducer, _Column]:
        """One pass for these reducers, which `also` computes what `keep` reads."""
        columns = {}
        whole_pass = _Stopwatch()
        for reducer in reducers:
            stopwatch = _Stopwatch()
            with whole_pass.running(), stopwatch.running(), blaming(reducer.strategy):
                columns[reducer] = _Column(reducer.for_pass(source, rows), RowBuffer(len(rows)), stopwatch)

        in_bulk = {reducer: reducer.prepared for reducer in columns if isinstance(reducer.prepared, InBulk)}
        by_batch = [reducer for reducer in columns if reducer not in in_bulk]
        backlog = Backlog(in_bulk.values(), rows)

        def feed(chosen: Iterable[_Reducer], signals: Signals) -> None:
            for reducer in chosen:
                with columns[reducer].stopwatch.running(), blaming(reducer.strategy):
                    values = checked_values(reducer.strategy, columns[reducer].reduce(signals), len(signals))
                    columns[reducer].buffer.extend(values)

        def consume(signals: Signals) -> None:
            keep(signals)
            feed(by_batch, signals)
            if in_bulk:
                for many in backlog.add(signals):
                    feed(in_bulk, many)

        served = zip(self._strategies, self._reducers, strict=True)
        needs = Needs.union([also, *(strategy.needs() for strategy, reducer in served if reducer in columns)])
        with whole_pass.running():
            self._scan(source, rows, needs, consume)
        inference_seconds = whole_pass.seconds - sum(column.stopwatch.seconds for column in columns.values())
        for reducer, column in columns.items():
            if reducer.strategy.needs().runs_model:
                column.stopwatch.seconds += inference_seconds
        return columns

    def _scan(self, source: SignalSource, rows: np.ndarray, needs: Needs, consume: Consumer) -> None:
        if needs.runs_model:
            scan_in_pieces(source, rows, needs, self._seed, consume)
            return
        for part in chunks(rows, 2**16):
            consume(Signals(source.task, part))

    def select(
        self, measured: Scores, count: int | None = None, part: slice = slice(None)
    ) -> list[TimedSelection]:
        """Each strategy's best `count` among a part of the measured rows, as positions in that part."""
        candidates = self._candidates(measured, part)
        size = len(candidates.rows)
        if count is None:
            count = size
        tiebreak = stream(self._seed, "ties").permutation(size)
        results = []
        for position, strategy in enumerate(self._strategies):
            values = measured.values[position][part]
            scoring = _Stopwatch(measured.seconds[position] * size / len(measured.rows))
            with scoring.running(), blaming(strategy):
                refuse_nan(strategy, values, candidates.rows)
                context = Context(self.reference, stream(self._seed, "select"), tiebreak, candidates)
                selection = _select(strategy, values, count, context)
            setup_seconds = self._reducers[position].setup_seconds
            if strategy.reference_needs() is not None:
                setup_seconds += self._gathering.seconds
            results.append(TimedSelection(selection, setup_seconds, scoring.seconds))
        return results

    def _candidates(self, measured: Scores, part: slice) -> Candidates:
        outputs = None
        if len(measured.outputs):
            outputs = measured.outputs[part]
        features = {layers: values[part] for layers, values in measured.features.items()}
        return Candidates(measured.source, measured.rows[part], self._seed, outputs, features)


def _select(strategy: Strategy, values: Tensor, count: int, context: Context) -> Selection:
    size = len(values)
    if not (strategy.diverse or strategy.balanced):
        return checked_selection(strategy, strategy.select(values, count, context), count, size)
    ranking = checked_selection(strategy, strategy.select(values, size, context), size, size)
    return spread(strategy, ranking, count, context)


def _check_reference(strategy: Strategy, labelled: ReferenceSet | None) -> None:
    for need in reference_needs(strategy):
        if need.optional:
            continue
        if labelled is None:
            raise SettingsError(
                f"{strategy.label!r} needs a reference. Pass the model's training inputs as reference=."
            )
        if need.labels and labelled.targets is None:
            raise SettingsError(f"{strategy.label!r} needs the reference's labels as well as its inputs.")
