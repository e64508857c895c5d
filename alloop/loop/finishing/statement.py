"""The finished pool, and the statement of what is promised of it."""

import copy
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from alloop.loop.finishing.audit import Audit, last_promise
from alloop.loop.finishing.bound import percent
from alloop.store import edits, ownership
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Trait

STATEMENT_FILE = "statement.txt"
MODEL = "model"
SKIPPED = "skipped"
_WIDTH = 100
_WITHDRAWN = (
    "No bound is promised at present: the rows, the classes or the audit's labels have changed since the last\n"
    "statement. Finish the run again for a new one.\n"
)


@dataclass(frozen=True)
class Finished:
    """Every row with its label.

    Attributes:
        labels: A DataFrame in the data's order: id, label and source. The source is "model", "skipped" for a
            row that a person left without a label, or that of the answer, such as "person" or "known".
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
                sources.append(SKIPPED if labels[-1] is None else answers[id].source)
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
        if self._audit is None:
            return [f"{given:,} of the {rows:,} rows have a label that was given. The model labelled none."]
        terms = self._audit.terms
        promise = (
            f"With {percent(terms.confidence)} confidence, at most {percent(terms.max_error)} of the {rows:,} rows "
            f"({terms.promise.allowed(rows):,} rows) have a wrong label. The model labelled "
            f"{len(self.model_labels):,} rows, and {given:,} ({given / rows:.1%}) have a label that was given."
        )
        if not terms.size:
            return [promise, "That holds even if every label of the model's is wrong, so there was no audit."]
        return [promise, self._method(self._audit)]

    def _method(self, audit: Audit) -> str:
        terms = audit.terms
        places, is_mistake = audit.verdicts
        is_accepted = places < audit.accepted
        text = (
            f"The model was frozen, and its labels for the {terms.population:,} open rows were put in order of its "
            f"confidence. {terms.size:,} of those rows were drawn at random, and labelled without a suggestion. "
            f"Its labels were accepted from the top down while that audit showed at most {terms.tolerated:,} "
            f"mistakes: {is_accepted.sum():,} audited rows lie in the accepted part, and the model was wrong on "
            f"{np.sum(is_mistake & is_accepted):,}. Every other row was asked. By an exact hypergeometric test, the "
            f"chance that this lets too many wrong labels through is at most {percent(terms.risk)}, however poor "
            "the model."
        )
        if terms.is_second:
            return f"{text} The rest of the risk was spent on an earlier audit, after which the model trained on."
        return text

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
            sentences.append(
                f"{edited:,} rows were edited after they were labelled, and have not been reviewed."
            )
        if skipped := len(store.answers()) - store.labelled():
            sentences.append(
                f"{skipped:,} rows were skipped. They have no label, and the bound is not about them."
            )
        return " ".join(sentences)


def withdraw_statement(path: Path) -> None:
    """Call it before the labels that it is about are replaced."""
    if ownership.is_own(path):
        ownership.write(path, _WITHDRAWN)
