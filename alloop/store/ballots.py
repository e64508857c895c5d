"""What several people have said of one item."""

from alloop.store.records import Annotation, Annotator, Source
from alloop.tasks.base import Label


class Ballot:
    """A vote is a person's latest label. A ruling is the owner's last word, which no vote overturns."""

    def __init__(self) -> None:
        self.said: dict[Annotator, list[Annotation]] = {}  # in order, less those that were taken back
        # Those that count. A label of a removed class does not, nor do those that it had corrected.
        self.given: dict[Annotator, list[Annotation]] = {}

    def add(self, annotation: Annotation) -> None:
        if annotation.source == Source.CONSENSUS:
            return
        said = self.said.setdefault(annotation.annotator, [])
        if annotation.source != Source.UNDO:
            said.append(annotation)
        else:
            del said[-1:]
        while annotation.source == Source.UNDO and said and _is_skip(said[-1]):  # it is asked again instead
            said.pop()
        void = [place for place, entry in enumerate(said) if entry.removed_class is not None]
        self.given[annotation.annotator] = said[max(void, default=-1) + 1 :]
        if not self.given[annotation.annotator]:
            del self.given[annotation.annotator]

    def latest(self, annotator: Annotator) -> Annotation | None:
        """One person's vote, skip or ruling."""
        if annotator not in self.given:
            return None
        return self.given[annotator][-1]

    def entries(self) -> list[tuple[Annotation, bool]]:
        """Each answer that was not taken back, and whether it is its author's current one."""
        return [
            (entry, entry is self.latest(annotator))
            for annotator, said in self.said.items()
            for entry in said
        ]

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

    def has_void_ruling(self) -> bool:
        """Whether a ruling would count again if a removed class came back."""
        return not self.ruling() and any(entry.source == Source.RULING for entry in self.said.get(None, []))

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


def _is_skip(annotation: Annotation) -> bool:
    return annotation.label is None and annotation.removed_class is None
