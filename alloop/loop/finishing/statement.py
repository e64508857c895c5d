"""The finished pool, and the statement of what is promised of it."""

import copy
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from alloop.errors import counted
from alloop.loop.finishing.audit import Audit, last_promise
from alloop.loop.finishing.bound import percent
from alloop.store import edits, ownership
from alloop.store.records import Annotation, Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Trait

STATEMENT_FILE = "statement.txt"
MODEL = "model"
SKIPPED = "skipped"
_WIDTH = 100
_WITHDRAWN = (
    "No bound is promised at present: the rows, the classes or the labels have changed since the last statement.\n"
    "Take the run to its end again for a new one.\n"
)


@dataclass(frozen=True)
class Finished:
    """Every row with its label.

    Attributes:
        labels: A DataFrame in the data's order: id, label and source. The source is "model", "skipped" for a
            row that a person left without a label, or that of the answer, such as "person" or "known".
            The table that `alloop finish` writes has the columns of `alloop predict`, where the model's rows
            are marked "prediction".
        statement: What is promised of them and how, in a few sentences.
    """

    labels: pd.DataFrame
    statement: str

    def __repr__(self) -> str:
        return self.statement


class Delivery:
    """`audit` is complete, or None where people have answered every row."""

    def __init__(self, store: Store, audit: Audit | None) -> None:
        self._store = store
        self._audit = audit
        self.model_labels = {} if audit is None else audit.model_labels()

    @classmethod
    def read(cls, store: Store) -> Self | None:
        """None unless the run was to be finished, and each row has an answer or a label that an audit covers."""
        if store.is_all_answered():
            return cls(store, None) if store.finishing() or last_promise(store) else None
        audit = Audit.read(store)
        if audit is None or not audit.is_complete:
            return None
        return cls(store, audit)

    def finished(self) -> Finished:
        answers = self._store.answers()
        ids = self._store.pool_ids()
        labels: list[Label | None] = []
        sources = []
        for row, id in enumerate(ids):
            if row in self.model_labels:
                labels.append(copy.copy(self.model_labels[row][0]))
                sources.append(MODEL)
            else:
                labels.append(answers[id].label)
                sources.append(_source(self._store, answers[id]))
        column = pd.Series(labels, dtype=object)
        if None not in labels:
            column = column.infer_objects()
        return Finished(pd.DataFrame({"id": ids, "label": column, "source": sources}), self.statement())

    def summary(self) -> str:
        return self._promise_and_method()[0]

    def statement(self) -> str:
        paragraphs = [*self._promise_and_method(), self._caveats()]
        return "\n\n".join(textwrap.fill(paragraph, _WIDTH) for paragraph in paragraphs) + "\n"

    def _promise_and_method(self) -> list[str]:
        rows = len(self._store.pool_digests())
        given = self._store.labelled()
        counts = f"The model labelled {counted(len(self.model_labels), 'row')}, "
        counts += f"and {given:,} ({given / rows:.1%}) have a given label."
        if skipped := len(self._store.answers()) - given:
            counts += f" {counted(skipped, 'was skipped, and has none', 'were skipped, and have none')}."
        if self._audit is None:
            return [f"Every one of the {rows:,} rows was asked or known. {counts}"]
        terms = self._audit.terms
        promise = (
            f"With {percent(terms.confidence)} confidence, at most {percent(terms.max_error)} of the {rows:,} rows "
            f"have a wrong label: no more than {terms.promise.allowed(rows):,}, and probably fewer. {counts}"
        )
        if not terms.size:
            return [promise, "That holds even if every label of the model's is wrong, so there was no audit."]
        return [promise, self._method(self._audit)]

    def _method(self, audit: Audit) -> str:
        terms = audit.terms
        places, is_mistake = audit.verdicts
        is_accepted = places < audit.accepted
        other_audit = "was spent on an earlier audit" if terms.is_second else "was kept for a second audit"
        return (
            f"The model was frozen, and its labels for the {counted(terms.population, 'open row')} were put in "
            f"order of its confidence. {terms.size:,} of those rows were drawn at random, and labelled without "
            "a suggestion. Its labels were accepted from the top down, as far as that audit allowed; any rows "
            f"below were asked. Among the {counted(is_accepted.sum(), 'audited row')} of the accepted part, "
            f"the mistakes were {np.sum(is_mistake & is_accepted):,}, and the limit was {terms.tolerated:,}. "
            "By an exact hypergeometric test, the chance that this lets too many wrong labels through is at most "
            f"{percent(terms.risk)}, however poor the model. The rest of the {percent(1 - terms.confidence)} risk "
            f"{other_audit}."
        )

    def _caveats(self) -> str:
        store = self._store
        sentences = ["The labels that were given are taken to be right."]
        sources = {answer.source for answer in store.answers().values()}
        if Source.SIMULATED in sources:
            sentences.append("Some or all came from the simulated oracle.")
        if Source.ORACLE in sources:
            sentences.append("Some or all came from an oracle function, which may be a machine.")
        if self._audit is not None:
            sentences.append("The bound is on all rows together, and a single class may be worse.")
        if self._audit is not None and Trait.CLASS_SET in store.task().traits:
            sentences.append("A row is wrong if any of its classes is.")
        if edited := len(edits.awaiting_review(store)):
            rows = counted(
                edited,
                "row was edited after it was labelled, and has",
                "rows were edited after they were labelled, and have",
            )
            sentences.append(f"{rows} not been reviewed.")
        return " ".join(sentences)


def _source(store: Store, answer: Annotation) -> str:
    """A label that an undo brought back is from where it first came."""
    if answer.label is None:
        return SKIPPED
    if answer.source != Source.UNDO:
        return answer.source
    with store.state() as state:
        restored = state.ballots[answer.id].latest(answer.annotator)
    return (restored or answer).source


def withdraw_statement(path: Path) -> None:
    """Call it before the labels that it is about are replaced."""
    if ownership.is_own(path):
        ownership.write(path, _WITHDRAWN)
