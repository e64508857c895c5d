"""Where a run stands, worked out from its log one entry at a time."""

from collections import Counter, defaultdict

from alloop.data.dataset import Id
from alloop.store.ballots import Ballot
from alloop.store.records import Annotation, Annotator, Asked, Edit, Source, StoredItem
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName


class RunState:
    """It is of the rows that are in the data, but for `spent`, `sources` and the `last_` numbers."""

    def __init__(self) -> None:
        self._removed: RunState | None = None
        self.former_ids: dict[int, Id | None] = {}  # of removed items, by key
        self.edits: dict[Id, list[Edit]] = {}
        self.items: dict[Id, StoredItem] = {}
        self.item_ids: dict[int, Id] = {}  # by key
        self.asked: dict[Id, Asked] = {}
        self.unanswered: dict[Id, Asked] = {}
        self.answers: dict[Id, Annotation] = {}  # the label or skip that stands, the most recent last
        self.latest: dict[Id, int] = {}  # the seq of each item's last annotation, even if it was an undo
        self.ballots: dict[Id, Ballot] = {}
        self.disputed: set[Id] = set()
        # Each person's own answers, the most recent last. Labels that came with the data are nobody's.
        self.answers_by: dict[Annotator, dict[Id, Annotation]] = defaultdict(dict)
        self.class_counts = Counter[ClassName]()
        self.classes_used: set[ClassName] = set()  # by any annotation
        self.sources: set[str] = set()
        self.labelled = 0  # items
        self.spent = 0  # votes
        self.last_item = 0
        self.last_asked = 0
        self.last_annotation = 0

    @property
    def removed(self) -> "RunState":
        """The same for the items whose rows have left the data. There, an item's id is its key."""
        if self._removed is None:
            self._removed = RunState()
        return self._removed

    def ballot(self, id: Id) -> Ballot:
        """An item's ballot, to read. It is empty if nobody has answered."""
        return self.ballots.get(id, Ballot())

    def progress(self, goal: int, budget: int | None) -> int:
        """How much of the goal is reached. Second opinions count towards a budget, but not towards the pool's end."""
        return self.spent if budget == goal else self.labelled

    def part_with(self, key: int) -> "RunState":
        """This state, or that of the removed items."""
        if key in self.former_ids:
            return self.removed
        return self

    def add_removed_item(self, key: int, content: int, former_id: Id | None) -> None:
        self.last_item = key
        self.former_ids[key] = former_id
        self.removed.add_item(StoredItem(key, content, key))

    def add_removed_annotation(self, annotation: Annotation, task: Task) -> None:
        self.last_annotation = annotation.seq
        self.sources.add(annotation.source)
        self.spent -= self.removed.spent
        self.removed.add_annotation(annotation, task)
        self.spent += self.removed.spent

    def add_item(self, item: StoredItem) -> None:
        self.last_item = item.key
        self.items[item.id] = item
        self.item_ids[item.key] = item.id

    def add_asked(self, seq: int, asked: Asked) -> None:
        self.last_asked = seq
        self.asked[asked.id] = asked
        if asked.id not in self.answers:
            self.unanswered[asked.id] = asked

    def add_annotation(self, annotation: Annotation, task: Task) -> None:
        id = annotation.id
        self.last_annotation = annotation.seq
        self.latest[id] = annotation.seq
        self.sources.add(annotation.source)
        self._count(id, task, -1)
        self._add_to_ballot(annotation)
        self.answers.pop(id, None)
        if not annotation.reopens:
            self.answers[id] = annotation
            self.unanswered.pop(id, None)
        elif id in self.asked and annotation.removed_class is not None:
            self.unanswered[id] = self.asked[id]
        elif id in self.asked:
            self.unanswered = {id: self.asked[id], **self.unanswered}  # it comes next
        self._count(id, task, 1)

    def _count(self, id: Id, task: Task, sign: int) -> None:
        answer = self.answers.get(id)
        if answer is None or answer.label is None:
            return
        self.labelled += sign
        self.spent += sign * max(1, len(self.ballots[id].votes()))
        for name in task.classes_in(answer.label):
            self.class_counts[name] += sign
            self.classes_used.add(name)

    def _add_to_ballot(self, annotation: Annotation) -> None:
        id = annotation.id
        ballot = self.ballots.setdefault(id, Ballot())
        ballot.add(annotation)
        if annotation.source == Source.CONSENSUS:
            return
        self.disputed.discard(id)
        if ballot.is_disputed():
            self.disputed.add(id)
        own_answers = self.answers_by[annotation.annotator]
        own_answers.pop(id, None)
        own = ballot.latest(annotation.annotator)
        if own is not None and own.source != Source.KNOWN:
            own_answers[id] = own
