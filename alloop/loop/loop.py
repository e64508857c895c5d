"""Loop: the public face of a run."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from alloop.data.core import Data, dataset_of
from alloop.errors import listing, warn
from alloop.files import PathLike
from alloop.loop.oracles import Item, Oracle
from alloop.loop.run import Run
from alloop.loop.settings import Settings, default
from alloop.progress import progress
from alloop.store import tables
from alloop.strategies.registry import StrategyLike
from alloop.tasks.base import Label


class Loop:
    """Train, score the pool, ask, and train again.

    Where `directory` holds a run, an argument that is left out keeps its stored value. A simulated run
    may change only `budget`, `target` and `plateau`. Where a person answers, the model, the strategy
    and the sizes may change too.

    Args:
        data: The pool, and whatever is known of its labels.
        model: A built-in's name, "hf:owner/name" for a head on a frozen encoder, a scikit-learn
            estimator, or a function that returns a fresh module. By default what suits the data.
        strategy: A name, a Strategy or a function of your own.
        initial: Labels in the first query.
        query_size: Labels in each later one.
        budget: All labels together, initial and known ones included. None is the whole pool.
        seed: Fixes the weights, ties and random first labels.
        directory: Where every answer is stored as it is given. The same directory again resumes.
        target: Stop when the task's main metric on the test set reaches this.
        plateau: Stop after this many rounds without a new best on the test set.
        holdout: The random share of each query that measures the model. Only the final model trains on it.
            By default 0.1 where a person answers and there is no test set, and otherwise 0.
        noise: The share of simulated answers that are wrong.
        warm_start: Begin each round from the last one's weights.
        semi_supervised: Also train on the unlabelled inputs, with labels spread from their neighbours.
        ensemble: Train this many networks; their disagreement then takes the place of dropout's.
        training: A network's epochs, learning rate and the like.
        trainer: Arguments for lightning.Trainer.
        outputs: "logits", or "probabilities" if that is what your module returns.
        which_output: Where your module returns several values, the position or name of its predictions.
        loss: What training minimises: class weights, as "balanced" or {class name: weight}, or a function
            or nn.Module of (outputs, targets). The history's `loss` column stays the task's own.

    Raises:
        SettingsError: If the arguments do not go together, before any label is spent.
        MismatchError: If the directory was started with data or settings that may not change.

    Example:
        >>> import alloop
        >>> loop = alloop.Loop(alloop.load_data("iris"), "mlp", "margin", initial=10, query_size=5, budget=20)
        >>> loop.run().labels.tolist()
        [10, 15, 20]
    """

    def __init__(
        self,
        data: Data,
        model: Any = None,
        strategy: StrategyLike = default("strategy"),
        *,
        initial: int = default("initial"),
        query_size: int = default("query_size"),
        budget: int | None = default("budget"),
        seed: int = default("seed"),
        directory: PathLike | None = None,
        target: float | None = default("target"),
        plateau: int | None = default("plateau"),
        holdout: float | None = None,
        noise: float = default("noise"),
        warm_start: bool = default("warm_start"),
        semi_supervised: bool = default("semi_supervised"),
        ensemble: int = default("ensemble"),
        training: Mapping[str, Any] | None = None,
        trainer: Mapping[str, Any] | None = None,
        outputs: str = default("outputs"),
        which_output: int | str | None = default("which_output"),
        loss: Any = default("loss"),
    ) -> None:
        given = {name: value for name, value in locals().items() if name in Settings.model_fields}
        if directory is not None:
            directory = Path(directory).expanduser()
        self._run = Run.open(dataset_of(data), given, directory)

    def run(self, oracle: Oracle | None = None) -> pd.DataFrame:
        """Label until the loop stops.

        Args:
            oracle: A function from an item to its label, or to None to skip it. It may raise
                `alloop.Pause` to end the call. Without one, the data's hidden labels answer.

        Returns:
            The history: one row for each round, with its labels and metrics.
        """
        run = self._run
        with run.locked():
            try:
                if oracle is None:
                    spent = run.store.spent()
                    with progress("Labelling", run.settings.room(spent, len(run.dataset) - spent)) as advance:
                        run.simulate(advance)
                else:
                    run.consult(oracle)
            except KeyboardInterrupt as interrupt:
                if run.store.directory:
                    interrupt.add_note(f"Every answer is kept. Open {run.store.directory} again to resume.")
                raise
            run.save_final_model()
        return tables.history(run.store)

    def ask(self) -> list[Item] | None:
        """The open query's unanswered items, after training and selecting if need be. None when finished."""
        with self._run.turn():
            items = [self._run.item(asked) for asked in self._run.ask()]
            self._run.save_final_model()
        return items or None

    def tell(self, answers: Mapping[Any, Label | None]) -> None:
        """Store answers to any part of the open query, or corrections: all of them, or none.

        Args:
            answers: {id: label}. None skips an item. For multi-label data a label is a list of
                classes, and the empty list is an answer.
        """
        still_labelled = self._run.tell(answers)
        if still_labelled:
            warn(f"A skip does not replace a label, so the ids {listing(still_labelled, 10)} keep theirs.")

    def labels(self) -> pd.DataFrame:
        """Every label that stands, with the columns id, label and round."""
        return tables.label_table(self._run.store)

    def settings(self, round: int | None = None) -> dict[str, Any]:
        """The settings with every default filled in. Your own code is known by its name and a hash.

        Args:
            round: A round's number, for the settings that made it, with `strategy_revision` and
                `learner_revision`. By default, those in force now.
        """
        if round is None:
            return copy.deepcopy(self._run.setup.description)
        return tables.round_settings(self._run.store, round)

    @property
    def model(self) -> Any:
        """The latest trained module or estimator; None before the first round.

        Once the run has finished, it is trained on the held-out labels too.
        """
        run = self._run
        model = run.final_model() if run.has_finished else run.model()
        if model is None:
            return None
        return model.native
