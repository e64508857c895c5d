"""Lists of what has been answered or flagged. An annotator's hold nobody's answers but their own."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from alloop.data.dataset import Id
from alloop.errors import DataError, unknown
from alloop.labeling.session import Session
from alloop.loop.crowd import weighing
from alloop.store import flags, suspects
from alloop.store.records import Annotation, Annotator, Source

Show = Literal["all", "class", "annotator", "skipped", "bulk", "disputed", "flagged", "edited", "suspects"]

OWNERS_LISTS = ("annotator", "disputed", "edited", "suspects")


class Review:
    """The run as one person may see it now. Lists give the newest first, and only rows that the data has."""

    def __init__(self, session: Session, viewer: Annotator) -> None:
        self._session = session
        self._viewer = viewer
        # Copied, so that going through a long log keeps nobody waiting for the store.
        with session.store.state() as state:
            self._by_annotator = {
                annotator: list(answers.values())
                for annotator, answers in state.answers_by.items()
                if answers and viewer in (None, annotator)
            }
            self._answers = self._by_annotator.get(viewer, [])
            self._disputed: list[Annotation] = []
            if viewer is None:
                self._answers = list(state.answers.values())
                self._disputed = [state.answers[id] for id in state.disputed]

    def ids(self, show: Show, value: str = "") -> list[Id]:
        """`value` names the class or the annotator."""
        if show == "all":
            return self._newest_first(self._answers)
        if show == "class":
            return self._of_class(value)
        if show == "annotator":
            return self._newest_first(self._by_annotator.get(value or None, []))
        if show == "disputed":
            return self._least_confident_first()
        return self._counted[show]

    def counts(self) -> dict[str, int]:
        return {show: len(ids) for show, ids in self._counted.items()}

    def annotators(self) -> list[Annotator]:
        """Those who have answered; the owner, who is None, first."""
        if self._viewer is not None:
            return []
        return sorted(self._by_annotator, key=lambda name: name or "")

    @cached_property
    def _counted(self) -> dict[str, list[Id]]:
        edited = self._session.edited() if self._viewer is None else {}
        suspected = suspects.queue(self._session.store) if self._viewer is None else {}
        return {
            "skipped": self._newest_first(answer for answer in self._answers if answer.label is None),
            "bulk": self._given_in_bulk(),
            "disputed": self._newest_first(self._disputed),
            "flagged": self._flagged(),
            "edited": self._present(edited),
            "suspects": self._present(suspected),
        }

    def _of_class(self, name: str) -> list[Id]:
        task = self._session.store.task()
        classes = {str(known): known for known in task.classes}
        if name not in classes:
            raise unknown("class", name, classes, DataError)
        labelled = (answer for answer in self._answers if answer.label is not None)
        return self._newest_first(
            answer for answer in labelled if classes[name] in task.classes_in(answer.label)
        )

    def _given_in_bulk(self) -> list[Id]:
        """But for those on which the owner has ruled since."""
        ruled = {answer.id for answer in self._by_annotator.get(None, []) if answer.source == Source.RULING}
        given = (answer for answers in self._by_annotator.values() for answer in answers)
        return self._newest_first(
            answer for answer in given if answer.source == Source.BULK and answer.id not in ruled
        )

    def _least_confident_first(self) -> list[Id]:
        confidences = weighing.confidences(self._session.store)
        return sorted(self._counted["disputed"], key=lambda id: confidences.get(id, 0.0))

    def _flagged(self) -> list[Id]:
        standing = flags.standing(self._session.store)
        return self._present(id for id in reversed(standing) if flags.seen_by(standing[id], self._viewer))

    def _newest_first(self, answers: Iterable[Annotation]) -> list[Id]:
        return self._present(dict.fromkeys(answer.id for answer in sorted(answers, key=lambda one: -one.seq)))

    def _present(self, ids: Iterable[Id]) -> list[Id]:
        dataset = self._session.dataset
        return [id for id in ids if dataset.find(id) is not None]
