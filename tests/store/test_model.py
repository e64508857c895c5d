"""Any order of votes, undo, changes of classes and changes of rows, against a store made of dicts and lists."""

import shutil
import tempfile
import warnings
from collections import Counter
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from alloop import Data, MismatchError
from alloop.data.core import dataset_of
from alloop.loop import answers, classes, identity
from alloop.loop.desk import record_items
from alloop.store import edits, tables
from alloop.store.records import Source
from alloop.store.run import Store

ROWS = range(12)
VOTED = st.sampled_from(ROWS[:3])  # few, so that votes meet
PEOPLE = st.sampled_from("pqr")
FIRST_NAMES = ["a", "b", "c", "d"]


def removed_items(store):
    """All that the store knows of each item whose row is gone."""
    with store.state() as state:
        gone = state.removed
        found = []
        for key, former_id in state.former_ids.items():
            answer = gone.answers.get(key)
            votes = gone.ballots[key].given if key in gone.ballots else {}
            rest = (former_id, gone.items[key], gone.asked.get(key), answer, votes)
            found.append((edits.fields(store, key), answer and answer.label, *rest))
        return found


class Changing(RuleBasedStateMachine):
    """A class is known here by its first name, and a label is a set of those."""

    @initialize(has_ids=st.booleans(), is_multiple=st.booleans())
    def begin(self, has_ids, is_multiple):
        self.has_ids = has_ids
        self.is_multiple = is_multiple
        self.directory = Path(tempfile.mkdtemp())
        self.order = list(ROWS)
        self.versions = dict.fromkeys(ROWS, 0)
        self.meanings = [{name: name for name in FIRST_NAMES}]  # after each change; None is removed
        self.renames = 0
        self.store = Store(self.directory)
        self.store.execute("PRAGMA synchronous = OFF")
        dataset = self.dataset()
        self.store.put("settings", {"task": dataset.task.name})
        self.store.add_classes(FIRST_NAMES, "data")
        identity.record_pool(self.store, dataset)
        record_items(self.store, dataset, dataset.ids)
        answers.tell(self.store, {self.id(row): self.shown({"a"}) for row in ROWS[6:]}, Source.PERSON, "p")
        # By row and person: each label, with the version of its row and when it was given.
        self.said = {(row, "p"): [({"a"}, 0, 0)] for row in ROWS[6:]}
        self.clock = 0

    def teardown(self):
        if hasattr(self, "store"):
            self.store.close()
            shutil.rmtree(self.directory)

    def dataset(self):
        texts = [
            f"one{row} two{row} three{row} four{row}" + " more" * self.versions[row] for row in self.order
        ]
        ids = [f"id{row}" for row in self.order] if self.has_ids else None
        task = "multilabel" if self.is_multiple else "classification"
        return dataset_of(Data(texts, ids=ids, classes=FIRST_NAMES, task=task))

    def id(self, row):
        if row not in self.order:
            return f"id{row}" if self.has_ids else None
        return f"id{row}" if self.has_ids else self.order.index(row)

    def present(self):
        return sorted(set(self.meanings[-1].values()) - {None})

    def read(self, label):
        """None if it was nothing but a removed class."""
        names = frozenset(self.meanings[-1][name] for name in label) - {None}
        return names if names or self.is_multiple else None

    def shown(self, names):
        return set(names) if self.is_multiple else next(iter(names))

    def valid(self, row, person):
        said = self.said.get((row, person), [])
        void = [place for place, (label, _, _) in enumerate(said) if self.read(label) is None]
        return said[void[-1] + 1 :] if void else said

    def votes(self, row):
        return [self.read(self.valid(row, person)[-1][0]) for person in "pqr" if self.valid(row, person)]

    def awaits_review(self, row):
        given = [entry for person in "pqr" for entry in self.valid(row, person)]
        return bool(given) and max(given, key=lambda entry: entry[2])[1] != self.versions[row]

    @rule(row=VOTED, person=PEOPLE, draw=st.data())
    def vote(self, row, person, draw):
        if row not in self.order:
            return
        size = {"max_size": 2} if self.is_multiple else {"min_size": 1, "max_size": 1}
        names = draw.draw(st.frozensets(st.sampled_from(self.present()), **size))
        answers.tell(self.store, {self.id(row): self.shown(names)}, Source.PERSON, person)
        valid = self.valid(row, person)
        if not valid or self.read(valid[-1][0]) != names or self.awaits_review(row):
            self.clock += 1
            first_names = {name[0] for name in names}  # a rename keeps the first letter
            self.said.setdefault((row, person), []).append((first_names, self.versions[row], self.clock))

    @rule(row=VOTED, person=PEOPLE)
    def undo(self, row, person):
        if row in self.order:
            answers.undo(self.store, self.id(row), person)
            if self.valid(row, person):
                self.said[row, person].pop()

    @rule(draw=st.data(), action=st.sampled_from(["rename", "merge", "remove"]))
    def change_a_class(self, draw, action):
        name, other, *rest = draw.draw(st.permutations(self.present()))
        if action == "rename" or not rest:
            self.renames += 1
            new = f"{name[0]}{self.renames}"
            classes.rename(self.store, name, new)
        elif action == "merge":
            new = other
            classes.merge(self.store, name, other)
        else:
            new = None
            classes.remove(self.store, name)
        self.meanings.append({first: new if now == name else now for first, now in self.meanings[-1].items()})

    @precondition(lambda self: len(self.meanings) > 1)
    @rule()
    def undo_a_change(self):
        classes.undo(self.store)
        self.meanings.pop()

    @rule(order=st.permutations(ROWS), removed=st.sets(VOTED, max_size=2), edited=st.sets(VOTED, max_size=2))
    def change_the_rows(self, order, removed, edited):
        for row in (edited - removed) & set(self.order):
            self.versions[row] = 1 - self.versions[row]
        self.order = [row for row in order if row not in removed]
        dataset = self.dataset()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                identity.attach(self.store, dataset)
            except MismatchError as refusal:  # where the class of most labels is removed
                Path(str(refusal).split("empty file ")[1].split()[0]).touch()
                identity.attach(self.store, dataset)

    @invariant()
    def no_vote_is_lost(self):
        table = tables.vote_table(self.store)
        assert len(table) == sum(map(len, self.said.values()))
        current = table[table.current]
        found = Counter(zip(current.id, current.annotator, map(self.names, current.label), strict=True))
        valid = [(row, person) for row, person in self.said if self.valid(row, person)]
        assert found == Counter(
            (self.id(row), who, self.read(self.valid(row, who)[-1][0])) for row, who in valid
        )
        assert self.store.spent() == len(valid)

    def names(self, label):
        return frozenset(label if self.is_multiple else [label])

    @invariant()
    def a_label_with_most_votes_stands(self):
        standing = {id: self.names(label) for id, label in self.store.labels().items()}
        assert standing.keys() == {self.id(row) for row in self.order if self.votes(row)}
        removed = {fields["text"].split()[0]: label for fields, label, *_ in removed_items(self.store)}
        for row in filter(self.votes, ROWS):
            label = standing[self.id(row)] if row in self.order else self.names(removed[f"one{row}"])
            assert self.votes(row).count(label) == max(Counter(self.votes(row)).values())
        awaiting = {self.id(row) for row in self.order if self.awaits_review(row)}
        assert edits.awaiting_review(self.store).keys() == awaiting
        unanswered = {item.id for item in self.store.unanswered()}
        assert all(self.votes(row) or self.id(row) in unanswered for row in ROWS[6:])

    @invariant()
    def it_is_the_same_when_opened_again(self):
        def seen(store):
            waiting = {item.id for item in store.unanswered()}
            return store.annotations(), store.answers(), store.class_counts(), removed_items(store), waiting

        assert seen(Store.existing(self.directory, read_only=True)) == seen(self.store)
        assert sorted(self.store.classes()) == self.present()


TestChanging = Changing.TestCase
TestChanging.settings = settings(
    max_examples=25, stateful_step_count=25, deadline=None, derandomize=True, phases=[Phase.generate]
)  # shrinking takes minutes
