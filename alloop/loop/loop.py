"""Loop: the public face of a run."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from alloop.data.core import Data, dataset_of
from alloop.errors import MismatchError, SettingsError, StoreError, listing, warn
from alloop.files import PathLike
from alloop.loop import checkpoints, holdout, judging
from alloop.loop.advice import Advice
from alloop.loop.answers import known_annotator
from alloop.loop.crowd import weighing
from alloop.loop.finishing import mode
from alloop.loop.finishing.bound import Promise
from alloop.loop.finishing.forecast import Forecast
from alloop.loop.finishing.statement import STATEMENT_FILE, Delivery, Finished
from alloop.loop.oracles import BatchOracle, Item, Oracle
from alloop.loop.run import Run
from alloop.loop.settings import Settings, default
from alloop.loop.supply import Supply
from alloop.models.saved import SavedModel, StoredModel
from alloop.progress import progress
from alloop.store import links, ownership, tables
from alloop.store.leases import Seat
from alloop.store.records import Asked
from alloop.strategies.registry import StrategyLike
from alloop.tasks.base import Label


class Loop:
    """Train, score the pool, ask, and train again.

    Where `directory` holds a run, an argument that is left out keeps its stored value. A simulated run
    may change only `budget` and the rules that stop it. Where a person answers, the model, the strategy
    and the sizes may change too.

    Args:
        data: The pool, and whatever is known of its labels.
        model: A built-in's name, "hf:owner/name" for a head on a frozen encoder, "finetune:owner/name"
            to train the encoder too, a scikit-learn estimator, or a function that returns a fresh module.
            By default what suits the data: for photos a pretrained encoder, with the `encoders` extra.
        strategy: A name, a Strategy or a function of your own.
        initial: Labels in the first query.
        query_size: Labels in each later one, or a list of such sizes, whose last one repeats.
        budget: All labels together, initial and known ones included. None is the whole pool.
        seed: Fixes the weights, ties and random first labels.
        directory: Where every answer is stored as it is given. The same directory again resumes.
        target: Stop when the task's main metric on the test set reaches this.
        plateau: Stop after this many rounds without a new best on the test set.
        min_gain: Stop when the next hundred labels are likely to raise accuracy by less than this, such as
            0.005. It needs no test set.
        recall: With the strategy "relevance": stop when this share of the wanted class is found, with 95%
            confidence.
        holdout: The random share of each query that measures the model. Only the final model trains on it.
            By default 0.1 where a person answers and there is no test set, and otherwise 0.
        noise: The share of simulated answers that are wrong.
        warm_start: Begin each round from the last one's weights.
        zero_shot: Start from the names and descriptions of the classes, and by default from a pretrained text
            encoder. They fade as labels come, and are dropped if the labels contradict them. As with guesses,
            round 0 is then a model of no labels.
        semi_supervised: Also train on the unlabelled inputs, with labels spread from their neighbours.
        ensemble: Train this many networks; their disagreement then takes the place of dropout's.
        training: A network's epochs, learning rate and the like.
        trainer: Arguments for lightning.Trainer.
        outputs: "logits", or "probabilities" if that is what your module returns.
        which_output: Where your module returns several values, the position or name of its predictions.
        loss: What training minimises: class weights, as "balanced" or {class name: weight}, or a function
            or nn.Module of (outputs, targets). The history's `loss` column stays the task's own.
        metrics: Further columns of the history, measured on the test set: {name: metric}, or a list. A metric
            is a function of (truth, predicted), the name of a scikit-learn scorer, or a torchmetrics object.
        keep: Which rounds' models are kept: "last", "all", or a list of rounds besides the last.
        overlap: The share of items that go to two annotators, and to a third if they disagree. Every
            vote counts in the budget.
        lease: Seconds for which an annotator keeps the items that `ask` gave them.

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
        query_size: int | Sequence[int] = default("query_size"),
        budget: int | None = default("budget"),
        seed: int = default("seed"),
        directory: PathLike | None = None,
        target: float | None = default("target"),
        plateau: int | None = default("plateau"),
        min_gain: float | None = default("min_gain"),
        recall: float | None = default("recall"),
        holdout: float | None = None,
        noise: float = default("noise"),
        warm_start: bool = default("warm_start"),
        zero_shot: bool = default("zero_shot"),
        semi_supervised: bool = default("semi_supervised"),
        ensemble: int = default("ensemble"),
        training: Mapping[str, Any] | None = None,
        trainer: Mapping[str, Any] | None = None,
        outputs: str = default("outputs"),
        which_output: int | str | None = default("which_output"),
        loss: Any = default("loss"),
        metrics: Any = None,
        keep: str | Sequence[int] = default("keep"),
        overlap: float = default("overlap"),
        lease: float = default("lease"),
    ) -> None:
        given = {name: value for name, value in locals().items() if name in Settings.model_fields}
        if directory is not None:
            directory = Path(directory).expanduser()
        self._run = Run.open(dataset_of(data), given, directory)
        self._supply = Supply(self._run)

    def __repr__(self) -> str:
        return f"Loop({'; '.join(f'{name}: {value}' for name, value in _summary(self._run).items())})"

    def _repr_html_(self) -> str:
        return pd.Series(_summary(self._run)).to_frame().to_html(header=False)

    def run(self, oracle: Oracle | BatchOracle | None = None, *, batch: bool = False) -> pd.DataFrame:
        """Label until the loop stops.

        Args:
            oracle: A function from an item to its label, or to None to skip it. It may raise
                `alloop.Pause` to end the call. Without one, the data's hidden labels answer.
            batch: The oracle takes a query's list of items, and returns {id: label} or yields (id, label)
                pairs. Each is stored as it comes. Items that it leaves out are asked again.

        Returns:
            The history: one row for each round, with its labels and metrics.
        """
        run = self._run
        run.check_oracle(oracle, batch)
        with run.locked():
            # So that a program of run and then finish resumes where it was.
            if run.store.is_finishing() and run.has_met_own_rules():
                return self.history()
            mode.end(run.store)
            self._label(oracle, batch)
        return self.history()

    def finish(
        self,
        max_error: float = 0.05,
        confidence: float = 0.95,
        oracle: Oracle | BatchOracle | None = None,
        *,
        batch: bool = False,
    ) -> Finished | None:
        """Label every row: by the model where an audit shows that to be safe, and by the oracle elsewhere.

        It goes beyond the budget and the stopping rules; `forecast` says by how much. The same call again
        resumes. If it is paused, `ask` and `tell` can go on with it.

        Args:
            max_error: The most that the share of wrong labels among all rows may be. Given labels count as right.
            confidence: The probability with which that holds.
            oracle: As for `run`, and so is `batch`.

        Returns:
            The `labels` and their `statement`, which is also written into the directory. None if the oracle
            paused or stopped answering.

        Example:
            >>> import alloop
            >>> loop = alloop.Loop(alloop.load_data("digits"), budget=100)
            >>> done = loop.finish(max_error=0.05)
            >>> sorted(set(done.labels.source)), bool((done.labels.source == "model").mean() > 0.7)
            (['model', 'simulated'], True)
        """
        promise = Promise.of({"max_error": max_error, "confidence": confidence})
        run = self._run
        run.check_oracle(oracle, batch)
        with run.locked():
            if not (run.store.read_only and mode.is_kept(run.store, promise)):
                mode.begin(run.store, promise)
                self._label(oracle, batch, judging.announced_labels(run, promise))
            if not mode.is_kept(run.store, promise):
                return None
            delivery = Delivery.read(run.store) or Delivery(run.store, None)
            if run.store.directory is not None and not run.store.read_only:
                ownership.write(run.store.directory / STATEMENT_FILE, delivery.statement())
            return delivery.finished()

    def _label(self, oracle: Oracle | BatchOracle | None, batch: bool, expected: int | None = None) -> None:
        run = self._run
        try:
            run.past.measure_missing()
            if oracle is None:
                if expected is None:
                    expected = run.planner.room(len(run.dataset) - run.store.spent())
                with progress("Labelling", expected) as advance:
                    run.simulate(advance)
            else:
                run.consult(oracle, batch)
        except KeyboardInterrupt as interrupt:
            if run.store.directory:
                interrupt.add_note(f"Every answer is kept. Open {run.store.directory} again to resume.")
            raise
        run.save_final_model()

    def forecast(self, max_error: float = 0.05, confidence: float = 0.95) -> Forecast:
        """About how many more labels `finish` will ask for. It asks for none.

        Returns:
            A Forecast: about `labels` more, likely from `low` to `high`, of which `audit` are for the audit.
        """
        promise = Promise.of({"max_error": max_error, "confidence": confidence})
        self._run.train_if_answered()
        with self._run.turn():
            found = judging.forecast(self._run, promise)
        if found is None:
            raise SettingsError("There is no model yet to go by. Call run(), or answer the first query.")
        return found

    def advice(self) -> Advice:
        """Whether more labels are worth their cost.

        Returns:
            An Advice, with its `text`, `stop`, `stability`, and the `gain` of the next hundred labels.
        """
        self._run.train_if_answered()
        with self._run.turn():
            return judging.advice(self._run)

    def suspects(self) -> pd.DataFrame:
        """Every label that stands, the likeliest to be wrong first. It takes five fits of the model.

        Returns:
            A DataFrame with the columns id, label, suggestion and score. With one class a row, the score is 1
            less the label's probability, by models that did not see it. Otherwise it is their loss.
        """
        with self._run.turn():
            return judging.suspect_labels(self._run)

    def ask(self, *, annotator: str | None = None) -> list[Item] | None:
        """The open query's unanswered items, after training and selecting if need be.

        Args:
            annotator: A person's name. They get a query's worth of items that nobody else is given, until
                they answer or the lease lapses.

        Returns:
            The items, or None when the loop is finished. The list is empty while all that is left is with
            others, or awaits their second opinion.
        """
        run = self._run
        seat = Seat(known_annotator(run.store, annotator))
        with run.turn():
            asked: list[Asked] | None
            if seat.annotator is None and not self._is_shared():
                asked = run.ask() or None
            else:
                asked = self._supply.ask(seat)
            run.save_final_model()
            if asked is None:
                return None
            return [run.item(item) for item in asked]

    def _is_shared(self) -> bool:
        store = self._run.store
        if self._run.settings.overlap or self._supply.desk.outstanding():
            return True
        return not store.read_only and bool(links.annotators(store))

    def tell(self, answers: Mapping[Any, Label | None], *, annotator: str | None = None) -> None:
        """Store answers to any part of the open query, or corrections: all of them, or none.

        Args:
            answers: {id: label}. None skips an item. For multi-label data a label is a list of
                classes, and the empty list is an answer.
            annotator: Whose they are. A label replaces that person's own, and is a vote beside those of
                others. Without a name it is the owner's, which settles an item that others have labelled.
        """
        still_labelled = self._run.tell(answers, annotator=known_annotator(self._run.store, annotator))
        if still_labelled:
            warn(f"A skip does not replace a label, so the ids {listing(still_labelled, 10)} keep theirs.")

    def labels(self) -> pd.DataFrame:
        """Every label that stands.

        Where votes differ it is their consensus, which may first take a fit of the model.

        Returns:
            A DataFrame with the columns id, label and round.
        """
        run = self._run
        if not run.store.read_only and weighing.is_due(run.store):
            try:
                with run.turn(), run.saving_model():
                    run.weigh_votes()
            except (StoreError, MismatchError) as error:
                warn(f"The latest votes are counted, but not yet weighed. {error}")
        return tables.label_table(run.store)

    def annotations(self) -> pd.DataFrame:
        """Every vote, in the order of giving. An answer that was undone is left out.

        Returns:
            A DataFrame with the columns id, label (None for a skip), annotator (None for the owner), source,
            time, and current, which is false for an answer that its author has since corrected.
        """
        return tables.vote_table(self._run.store)

    def history(self) -> pd.DataFrame:
        """What `run` returned, without running: one row for each round so far."""
        return tables.history(self._run.store)

    def predict(self, inputs: Any, round: int | None = None) -> pd.DataFrame:
        """Predict a label for each input, after the preprocessing that training had.

        Args:
            inputs: A file, a folder, a `Data`, or inputs in memory.
            round: The round whose model predicts. One that was not kept is fitted again from its labels.
                By default `loop.model` predicts.

        Returns:
            A DataFrame with a row for each input: id, prediction and confidence.
        """
        run = self._run
        run.train_if_answered()
        record = run.past.record(round)
        if round is None:
            model = run.current_model()
        else:
            with run.turn():
                model = run.past.model(record)
        assert model is not None
        stored = StoredModel(model, checkpoints.about(run.setup), run.dataset.inputs)
        return SavedModel(stored).predict(inputs)

    def scores(self, round: int | None = None) -> pd.DataFrame:
        """The strategy's score for each unlabelled input, most urgent first, with the columns id and score.

        Args:
            round: The round whose model scores the inputs that were left then, as it did to choose the
                next query. By default the latest model scores those that are left now.
        """
        run = self._run
        run.train_if_answered()
        with run.turn():
            scores = run.past.scores(run.past.record(round))
        if round is None:
            scores = scores[~scores["id"].isin(list(run.store.answers()))]
        return scores.reset_index(drop=True)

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
        model = self._run.current_model()
        if model is None:
            return None
        return model.native


def run_of(loop: Loop) -> Run:
    """The Run behind what a user holds. Loop hides it, since its every plain attribute is public."""
    return loop._run  # noqa: SLF001


def _summary(run: Run) -> dict[str, str]:
    settings = run.settings
    latest = run.store.latest_round()
    summary = {
        "labels": f"{run.progress():,} of {run.goal:,}",
        "strategy": settings.strategy.label,
    }
    if run.store.is_finishing():
        summary["labels"] = f"{run.store.labelled():,}"
    if latest is not None:
        summary[run.task.metric] = holdout.describe(run.task, latest.metrics)
    if run.store.get("stopped"):
        summary["stopped"] = run.store.get("stopped")
    return summary
