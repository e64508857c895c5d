"""Run: ask and tell over a durable store. Loop, the studies and the labelling tools all drive one."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from alloop import files
from alloop.data.dataset import Dataset, Id
from alloop.errors import MismatchError, OracleError, SettingsError, warn
from alloop.locks import DirectoryLock
from alloop.loop import answers, identity
from alloop.loop.class_names import is_same_test_set
from alloop.loop.consulting import Consultation, NoAnswers
from alloop.loop.crowd import weighing
from alloop.loop.labelled import LabelledPool, LogReader
from alloop.loop.oracles import Item, Pause, simulated_label
from alloop.loop.past import Past
from alloop.loop.planning import Planner
from alloop.loop.rounds import Rounds
from alloop.loop.settings import resolve_settings
from alloop.loop.setup import Setup
from alloop.loop.stopping import own_stop_reason, stop_reason
from alloop.models.base import Model
from alloop.store import leases
from alloop.store.database import is_writable
from alloop.store.leases import Seat
from alloop.store.records import NO_ANSWERS, PAUSED, UNFINISHED, Annotator, Asked, Round, Source
from alloop.store.run import RUN_FILE, Store
from alloop.store.study import STUDY_FILE
from alloop.tasks.base import Label, Task

_logger = logging.getLogger(__name__)


class Run:
    """Opening one checks the directory's record against the setup. See Rounds for the two after `directory`.

    With `joins`, it works for another process, which has made that check and holds the directory.

    Its methods do not lock the directory: hold `turn()` or `locked()` around them. `tell` needs neither.
    """

    def __init__(
        self,
        setup: Setup,
        directory: Path | None = None,
        log_prefix: str | None = "",
        first_model_file: Path | None = None,
        joins: bool = False,
    ) -> None:
        self.setup = setup
        self.dataset = setup.dataset
        self.settings = setup.settings
        self._lock = DirectoryLock(None if joins else prepared(directory))
        with self._lock.turn():
            self.store = Store(directory)
            if not joins:
                identity.register(self.store, setup)
            self._generation = self.store.generation()
            self._log = LogReader(self.store, self.dataset)
        self._rounds = Rounds(setup, self.store, self._log, log_prefix, first_model_file)
        self.planner = Planner(setup, self.store, self._log, self._rounds)
        self.past = Past(setup, self.store, self._log, self._rounds)
        self._consultation = Consultation(self.store, self.dataset, self.tell)

    @classmethod
    def open(cls, dataset: Dataset, given: Mapping[str, Any], directory: Path | None) -> Self:
        """Start or resume a run. A setting that is not `given` is as the directory stores it."""
        stored = Store.started(directory, read_only=True)
        if stored is None:
            return cls(Setup(dataset, resolve_settings(given, dataset)), directory)
        identity.refuse_estimate(stored)
        dataset = identity.matching_data(stored, dataset)
        settings = resolve_settings(given, dataset, stored.get("settings"), stored.get("unfitted_model"))
        setup = Setup(dataset, settings, stored.class_list(), stored.get("settings"))
        if is_same_test_set(stored, dataset.test):
            setup.test_fingerprint = stored.get("settings")["test set"]
        run = cls(setup, directory)
        if stored.last_query() >= 0 and settings.initial != stored.get("settings")["initial"]:
            warn(f"initial={settings.initial} has no effect, since the first query was already asked.")
        return run

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For work with no end in sight. Other loops and threads are refused, except for their answers."""
        with self._lock.held():
            self._check_pool()
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        """For work that ends by itself. Other loops and threads wait for it."""
        with self._lock.turn():
            self._check_pool()
            yield

    def _check_pool(self) -> None:
        self._check_generation()
        # Otherwise this loop's figure would be taken for the larger pool's.
        if self._log.reserve.is_outgrown(self.store):
            raise MismatchError(
                f"{self.store.directory} has since been opened with more rows. Open it again."
            )

    def _check_generation(self) -> None:
        if self.store.generation() != self._generation:
            raise MismatchError(
                f"{self.store.directory} has since been opened with its rows moved, edited or removed. Open it again."
            )

    @property
    def task(self) -> Task:
        return self._rounds.task

    def model(self) -> Model | None:
        """The latest round's model; None before there is one."""
        latest = self.store.latest_round()
        if latest is None:
            return None
        return self._rounds.model(latest)

    def final_model(self) -> Model | None:
        """A model of the latest round's every label, held-out ones included; None before there is one."""
        latest = self.store.latest_round()
        if latest is None:
            return None
        self._rounds.renew_estimate(latest)
        return self._rounds.final_model(latest)

    def current_model(self) -> Model | None:
        """The one to use: the latest round's, and once the run has finished the final one."""
        if self.has_finished:
            return self.final_model()
        return self.model()

    def save_final_model(self) -> None:
        """Once the run has finished, its directory is to hold a model that knows the held-out labels."""
        if self.settings.holdout and self.store.directory and not self.store.read_only and self.has_finished:
            self.final_model()

    @property
    def has_finished(self) -> bool:
        return self.store.get("stopped") not in UNFINISHED

    @property
    def goal(self) -> int:
        """The most labels that it will have."""
        return self.settings.room(0, len(self.dataset))

    def progress(self) -> int:
        """How much of the goal is reached."""
        with self.store.state() as state:
            return state.progress(self.goal, self.settings.budget)

    def item(self, asked: Asked) -> Item:
        shown = self.dataset.inputs.shown(self._log.rows([asked.id])[0])
        return Item(asked.id, shown, self.store.handed_out(asked.prediction), asked.score)

    def waiting(self) -> list[Asked]:
        """The open query's unanswered items, as far as the budget allows."""
        items = self.store.unanswered()
        return items[: self.planner.room(len(items))]

    def ask(self) -> list[Asked]:
        """What is waiting, after training and selecting if need be. Empty when the run has stopped."""
        self._warn_of_noise()
        with self.saving_model():
            return self._advance(for_person=True)

    def tell(
        self, labels: Mapping[Any, Label | None], source: Source = Source.PERSON, annotator: Annotator = None
    ) -> list[Id]:
        """See `answers.tell`. What the owner was handed by `ask` was a request for their vote."""
        with self.store.transaction():
            self._check_generation()
            return answers.tell(
                self.store, self._placed(labels), source, annotator, leases.held_by(self.store, Seat())
            )

    def _placed(self, labels: Any) -> Any:
        if not self.dataset.task.input_kind or not hasattr(labels, "items"):
            return labels
        return {id: self.dataset.placed(id, label) for id, label in labels.items()}

    def train_if_due(self) -> None:
        """Bring the model up to date with the answers and the settings."""
        with self.saving_model():
            if self.is_training_due():
                self._train()

    def _train(self) -> None:
        self.weigh_votes()
        self._rounds.train(self.store.last_query())

    def weigh_votes(self) -> None:
        if weighing.is_due(self.store):
            weighing.weigh(self.setup, self.store, self._log, self.task)

    def train_if_answered(self) -> None:
        """Train now if `ask` would, so that a model is not a whole query behind."""
        if self.setup.prior is not None and self.store.last_query() < 0 and not self.store.read_only:
            with self.turn():
                self.planner.add_query(for_person=True)  # of no items
        latest = self.store.latest_round()
        is_outdated = latest is not None and latest.revision != self.store.revision()
        if not self.store.read_only and (is_outdated or not self.waiting()) and self.is_training_due():
            with self.turn():
                self.train_if_due()

    def check_oracle(self, oracle: Any, batch: bool) -> None:
        if oracle is None and batch:
            raise SettingsError("batch=True says how an oracle is asked. Pass one, or leave it out.")
        if oracle is None and self.dataset.hidden is None:
            raise SettingsError(
                "This data has no labels to simulate with. Pass oracle=..., or use ask and tell."
            )

    def simulate(self, on_labels: Callable[[float], None]) -> None:
        """Let the data's hidden labels answer until the run stops. `on_labels` is told how many each time."""
        self._warn_of_overlap()
        noise = self.settings.noise
        with self.saving_model():
            while query := self._advance(for_person=False):
                labels = {
                    item.id: simulated_label(self.dataset, item.id, noise, self.settings.seed)
                    for item in query
                }
                answers.tell(self.store, labels, Source.SIMULATED)
                on_labels(len(query))

    def consult(self, oracle: Any, batch: bool = False) -> None:
        """Let a function answer, an item or a query at a time, until the run stops or the function does."""
        self._warn_of_noise()
        self._warn_of_overlap()
        self._consultation.begin()
        with self.saving_model():
            while query := self._advance(for_person=True):
                self.store.require_writable()
                try:
                    if batch:
                        self._consultation.ask_all(oracle, [self.item(asked) for asked in self._batch(query)])
                    else:
                        self._consultation.ask_one(oracle, self.item(query[0]))
                except Pause:
                    self.store.put("stopped", PAUSED)
                    return
                except NoAnswers as reason:
                    self._stop_for_lack_of_answers(reason)
                    return

    def _batch(self, waiting: list[Asked]) -> list[Asked]:
        """An audit may be far larger than the queries that an oracle was written for."""
        if not self.store.is_finishing():
            return waiting
        return waiting[: self.setup.size_of_query(self.store.last_query())]

    def _stop_for_lack_of_answers(self, reason: NoAnswers) -> None:
        # The history says why a run stopped in its last row, so it needs one.
        if self.store.latest_round() is None or not self.waiting():
            self.train_if_due()
        self.store.put("stopped", NO_ANSWERS)
        warn(f"{reason} The run has stopped, and goes on when run is called again.")

    def rewind(self, number: int) -> None:
        """Forget a simulated run from this round on."""
        self.store.rewind(number)
        self._generation = self.store.generation()
        self._log.restart()

    def _warn_of_noise(self) -> None:
        if self.settings.noise:
            warn(f"noise={self.settings.noise} has no effect here: it changes only simulated answers.")

    def _warn_of_overlap(self) -> None:
        if self.settings.overlap:
            warn(
                f"overlap={self.settings.overlap} has no effect here, where one oracle answers. Several people "
                "use ask and tell, each with their annotator=."
            )

    @contextmanager
    def saving_model(self) -> Iterator[None]:
        """A model that is slow to save is saved only now, as control goes back to the caller."""
        try:
            with self.setup.learner.logging():
                yield
        except OracleError:
            self._rounds.save_latest()
            raise
        self._rounds.save_latest()

    def _advance(self, for_person: bool) -> list[Asked]:
        """Do whatever is due until there is something to ask, or nothing more to do."""
        while not (waiting := self.waiting()):
            if self.is_training_due():
                self._train()
                continue  # answers may have come in meanwhile
            if self.store.latest_round() is not None:
                self.renew_estimate()
                reason = self.stop_reason(self.pool().rows_left)
                if reason is not None:
                    self.store.put("stopped", reason)
                    _logger.info("Stopped: %s.", reason)
                    break
            self.planner.add_query(for_person)
        return waiting

    def pool(self) -> LabelledPool:
        return self._log.pool_after(self.store.last_annotation())

    def renew_estimate(self) -> None:
        latest = self.store.latest_round()
        if latest is not None:
            self._rounds.renew_estimate(latest)

    def is_current(self, record: Round) -> bool:
        """Whether a round's model is of the kind that would be fitted now, and of the present rows and classes."""
        return record.revision == self.store.revision() and self.setup.has_same_model(record.settings)

    def is_training_due(self) -> bool:
        number = self.store.last_query()
        if number < 0:
            return False
        latest = self.store.latest_round()
        if latest is None or latest.number != number:
            return True
        has_new_answers = latest.last_annotation != self.store.last_annotation()
        return has_new_answers or not self.is_current(latest)

    def has_met_own_rules(self) -> bool:
        """Whether it would ask nothing more if it were not being finished."""
        return own_stop_reason(self.settings, self.task, self.store, self.pool().rows_left) is not None

    def stop_reason(self, rows_left: int) -> str | None:
        return stop_reason(self.settings, self.task, self.store, rows_left)


def prepared(directory: Path | None) -> Path | None:
    """The directory to lock: none where there is none, or where it can only be read."""
    if directory is None:
        return None
    if (directory / STUDY_FILE).exists():
        raise SettingsError(f"{directory} holds a study, not a single run. Use a new directory.")
    if (directory / RUN_FILE).exists() and not is_writable(directory / RUN_FILE):
        return None
    files.make_directory(directory)
    return directory
