"""Survey: asks for the labels of an estimate's sample, over the store that every run has."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from alloop.data.dataset import Id
from alloop.errors import AlloopError, DataError, listing, warn
from alloop.locks import DirectoryLock
from alloop.loop import answers
from alloop.loop.consulting import Consultation, NoAnswers
from alloop.loop.oracles import Item, Oracle, Pause
from alloop.loop.run import prepared
from alloop.store.records import Asked, Source
from alloop.store.run import ESTIMATE, Store
from alloop.studies.estimation import figure, record, spelling
from alloop.studies.estimation.guide import Guide
from alloop.studies.estimation.judged import Judged
from alloop.tasks.base import Label
from alloop.validation import Options

USUAL_BUDGET = 200
_SPELLING_CHECK = 20  # labels, after which one of them must have named a class of the model's


class Request(Options):
    budget: int = Field(ge=1, strict=True)
    seed: int = Field(strict=True)
    tolerance: Any  # checked by the task


class Survey:
    """Use it within `opened`, which checks the directory's record and keeps others out."""

    def __init__(self, store: Store, judged: Judged, budget: int) -> None:
        self.store = store
        self.dataset = judged.dataset
        self.task = judged.dataset.task
        self._questions = store.asked_since(0)[:budget]
        self.goal = len(self._questions)

    def waiting(self) -> list[Asked]:
        """In the order of the sample, which keeps it valid wherever the answers end."""
        answered = self.store.answers()
        return [asked for asked in self._questions if asked.id not in answered]

    def tell(self, labels: Mapping[Any, Label | None], source: Source = Source.PERSON) -> list[Id]:
        return answers.tell(self.store, labels, source)

    def take(self, labels: Mapping[Id, Any]) -> None:
        """Answer from labels that exist already, as labels or as a file's cells, but never over a person's."""
        taken = {}
        conflicts = []
        with self.store.transaction():
            for asked in self._questions:
                label = self._existing(asked.id, labels.get(asked.id))
                answer = self.store.answers().get(asked.id)
                if label is None or (answer and answer.label == label):
                    continue
                if answer and answer.label is not None and answer.source != Source.KNOWN:
                    conflicts.append(asked.id)
                else:
                    taken[asked.id] = label
            if taken:
                self.tell(taken, Source.KNOWN)
        if conflicts:
            warn(
                f"The given labels contradict the answers for ids {listing(conflicts, 10)}. The answers stand."
            )
        if self.store.spent() >= _SPELLING_CHECK:
            self._check_spelling()

    def _existing(self, id: Id, value: Any) -> Label | None:
        try:
            if isinstance(value, str):
                return spelling.understood_cell(self.store, self.task, value) if value else None
            return self._understood(value)
        except DataError as error:
            raise DataError(f"The label of id {id!r}: {error}") from None

    def consult(self, oracle: Oracle) -> None:
        """Until the budget is spent, or the oracle pauses."""
        consultation = Consultation(self.store, self.dataset, self.tell)
        predictions = dict(zip(self.store.asked(), record.predictions(self.store), strict=True))
        for asked in self.waiting():
            if asked.id in self.store.answers():  # by an import meanwhile
                continue
            self.store.require_writable()
            shown = self.dataset.inputs.shown(self.dataset.row(asked.id))
            try:
                consultation.ask_one(
                    lambda item: self._understood(oracle(item)),
                    Item(asked.id, shown, predictions[asked.id], None),
                )
            except Pause:
                return
            except NoAnswers as reason:
                warn(f"{reason} It is asked no more.")
                return
            if self.store.spent() % _SPELLING_CHECK == 0:
                self._check_spelling()

    def _understood(self, answer: Any) -> Label | None:
        if answer is None:
            return None
        return spelling.understood(self.store, self.task, answer)

    def _check_spelling(self) -> None:
        counts = self.store.class_counts()
        if self.task.classes and not any(counts[name] for name in self.task.classes):
            figure.checked_labels(self.store, list(self.store.labels().values()))


@contextmanager
def opened(judged: Judged, request: Request, guide: Guide | None, directory: Path | None) -> Iterator[Survey]:
    """Start or resume an estimate."""
    task = judged.dataset.task
    settings = {ESTIMATE: True, **task.describe(), "classes": list(task.classes), **request.model_dump()}
    with DirectoryLock(prepared(directory)).held():
        before = Store.started(directory, read_only=True)
        if before is not None:
            record.refuse_changes(before, judged, settings)
            if guide is not None and guide.strategy.label != before.get("guide"):
                warn(
                    f"{guide.strategy.label!r} has no effect, since the sample was already drawn without it."
                )
        store = Store(directory)
        if before is None:
            record.begin(store, judged, settings, guide)
        record.extend(store, judged, settings)
        try:
            yield Survey(store, judged, request.budget)
        except (AlloopError, KeyboardInterrupt) as error:
            if store.spent():
                error.add_note(_where_answers_are(store))
            raise


def _where_answers_are(store: Store) -> str:
    if store.directory is not None:
        return f"Every answer is kept in {store.directory}, and is not asked again."
    return f"There is no directory= to keep the answers in, so here they are by id: {store.labels()}"
