"""What several people have said of one item."""

from alloop.store.records import Annotation, Annotator, Source
from alloop.tasks.base import Label


class Ballot:
    """A vote is a person's latest label. A ruling is the owner's last word, which no vote overturns."""

    def __init__(self) -> None:
        self.given: dict[Annotator, list[Annotation]] = {}  # in order, less those that were taken back

    def add(self, annotation: Annotation) -> None:
        if annotation.source == Source.CONSENSUS:
            return
        given = self.given.setdefault(annotation.annotator, [])
        if annotation.source == Source.UNDO:
            del given[-1:]
        else:
            given.append(annotation)
        if annotation.reopens or not given:
            del self.given[annotation.annotator]

    def latest(self, annotator: Annotator) -> Annotation | None:
        """One person's vote, skip or ruling."""
        if annotator not in self.given:
            return None
        return self.given[annotator][-1]

    def votes(self) -> dict[Annotator, Annotation]:
        return {
            annotator: annotation
            for annotator, given in self.given.items()
            for annotation in given
            if annotation.label is not None and annotation.source != Source.RULING
        }

    def labels(self) -> list[Label]:
        """One for each vote."""
        return [vote.label for vote in self.votes().values()]

    def ruling(self) -> Annotation | None:
        rulings = [
            annotation for annotation in self.given.get(None, []) if annotation.source == Source.RULING
        ]
        return rulings[-1] if rulings else None

    def is_disputed(self) -> bool:
        """Whether votes differ, and the owner has not ruled."""
        if len(self.given) < 2 or self.ruling():
            return False
        labels = self.labels()
        return any(label != labels[0] for label in labels)

    def leading(self, preferred: Label | None) -> Label | None:
        """The ruling, or else the label with most votes. `preferred` wins a tie."""
        ruling = self.ruling()
        if ruling is not None:
            return ruling.label
        labels = self.labels()
        return max(labels, key=lambda label: (labels.count(label), label == preferred), default=None)
