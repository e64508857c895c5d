"""A run's classes as its changes have left them. Annotations are never rewritten: they are read through this."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from alloop.tasks.classes import ClassName


class Action(StrEnum):
    ADD = "add"
    RENAME = "rename"  # the value is the new name
    MERGE = "merge"  # the id of the class that takes it in
    REMOVE = "remove"
    RESTORE = "restore"  # a removed class is added again, with its labels
    DESCRIBE = "describe"  # the text
    UNDO = "undo"  # the seq of the change that it takes back


REGROUPING = (Action.MERGE, Action.REMOVE, Action.RESTORE)  # these can change which label leads


class ClassChange(NamedTuple):
    seq: int
    action: str
    number: int  # the class's id
    value: Any
    last_annotation: int  # the seq of the last one before it
    revision: int  # the store's, once it was made


class ClassList:
    """It never changes. A class keeps its id for good, and a name that it has had means no other.

    Attributes:
        names: The present classes by id, in the order of the model's outputs.
        last_names: The same for every class, merged and removed ones too.
        former: Each name that is no longer used, and the class that it means; None if that was removed.
        taken_back: Those of them that only an undone change gave, which are free for another class.
        standing: The changes that were not undone, oldest first, each with a sentence that tells it.
        relabelled_by: The seq of the last change after which stored labels read otherwise.
        regrouped_at: The revision at which the model's outputs last changed, other than by growing.
    """

    def __init__(self, first_names: Mapping[int, ClassName], changes: Sequence[ClassChange] = ()) -> None:
        self.first_names = dict(first_names)
        self.changes = list(changes)
        self.last_names = dict(first_names)
        self.descriptions: dict[int, str] = {}
        self.standing: list[tuple[ClassChange, str]] = []
        self._into: dict[int, int | None] = {}
        self._owners = {name: number for number, name in first_names.items()}
        self._withdrawn: set[int] = set()  # classes whose adding was undone
        undone = {change.value for change in changes if change.action == Action.UNDO}
        for change in changes:
            if change.action == Action.UNDO:
                continue
            if change.seq not in undone:
                self.standing.append((change, self._sentence(change)))
                self._apply(change)
            elif change.action == Action.ADD:
                self._withdraw(change.number)
        self.names = {number: name for number, name in self.last_names.items() if number not in self._into}
        self.ids = {name: number for number, name in self.names.items()}
        self._find_former_names(undone)
        self._find_landmarks()

    def present(self, number: int) -> ClassName | None:
        """The class that a stored id stands for now; None if it was removed."""
        return self.names.get(self.heir(number))

    def heir(self, number: int) -> int:
        """The class itself, or the one that it has been merged into."""
        if number not in self.last_names:
            raise KeyError(number)
        while (target := self._into.get(number)) is not None:
            number = target
        return number

    def carried_over(self, names: Sequence[ClassName]) -> list[ClassName]:
        """A class list that may be from before changes, in the present names. It may name new classes."""
        present = []
        for name in names:
            is_another = name in self.taken_back and self.former[name] in names
            present.append(name if is_another else self.former.get(name, name))
        return [name for name in dict.fromkeys(present) if name is not None]

    def names_in_use(self) -> list[ClassName]:
        """Every name that data may have: each class's first, in its place, and then the later ones."""
        return [name for name in self._owners if name not in self.taken_back]

    def renamed(self) -> dict[ClassName, ClassName]:
        """The present name of each class that is still its own, by its former names."""
        return {
            name: self.names[self._owners[name]] for name in self.former if self._owners[name] in self.names
        }

    def removed(self) -> dict[ClassName, int]:
        """The ids of removed classes, by their last names."""
        return {
            self.last_names[number]: number
            for number, target in self._into.items()
            if target is None and number not in self._withdrawn
        }

    def _apply(self, change: ClassChange) -> None:
        number = change.number
        match change.action:
            case Action.RENAME:
                self.last_names[number] = change.value
                self._owners[change.value] = number
            case Action.MERGE:
                self._into[number] = change.value
            case Action.REMOVE:
                self._into[number] = None
            case Action.RESTORE:
                del self._into[number]
            case Action.DESCRIBE:
                self.descriptions[number] = change.value

    def _withdraw(self, number: int) -> None:
        self._into[number] = None
        self._withdrawn.add(number)
        if self._owners.get(self.first_names[number]) == number:
            del self._owners[self.first_names[number]]

    def _sentence(self, change: ClassChange) -> str:
        name = self.last_names[change.number]
        match change.action:
            case Action.RENAME:
                return f"Renamed {name} to {change.value}"
            case Action.MERGE:
                return f"Merged {name} into {self.last_names[change.value]}"
            case Action.REMOVE:
                return f"Removed {name}"
            case Action.RESTORE:
                return f"Brought back {name}"
            case Action.DESCRIBE:
                return f"Described {name}"
        return f"Added {name}"

    def _find_former_names(self, undone: set[int]) -> None:
        taken_back = {
            change.value: change.number
            for change in self.changes
            if change.action == Action.RENAME and change.seq in undone
            if change.value not in self._owners and change.number not in self._withdrawn
        }
        self.taken_back = set(taken_back)
        self._owners |= taken_back
        self.former = {
            name: self.present(number) for name, number in self._owners.items() if name not in self.ids
        }

    def _find_landmarks(self) -> None:
        self.relabelled_by = 0
        self.regrouped_at = 0
        actions = {change.seq: change.action for change in self.changes}
        for change in self.changes:
            action = change.action
            if action == Action.UNDO:
                action = actions[change.value]
            if action == Action.DESCRIBE or change.action == Action.ADD:
                continue
            self.relabelled_by = change.seq
            if action != Action.RENAME:
                self.regrouped_at = change.revision
