"""What keys mean in the terminal, with a keyboard and a clock that are scripted."""

import contextlib
import re
from collections import deque

import pytest
from prompt_toolkit.keys import Keys

from alloop.errors import AlloopWarning, ModelError
from alloop.labeling import guidelines
from alloop.labeling.choices import keys_have_moved, shortcuts
from alloop.labeling.own_answers import Conflict
from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.terminal import asking, place
from alloop.labeling.training.trainer import Trainer
from alloop.loop import classes as class_changes
from alloop.store import flags, leases
from alloop.store.edits import awaiting_review
from alloop.store.leases import Seat
from alloop.store.run import Store
from tests.labeling.messages import TEXTS

TEN = ["card", "fee", "pin", "atm", "loan", "cash", "bank", "rate", "limit", "app"]


class Typist:
    """Presses a key a second. A number among the keys is another pause, None is no key, and a function is called."""

    def __init__(self, keys, is_live):
        self.keys = deque(keys)
        self.is_live = is_live
        self.now = 0.0

    raw = contextlib.nullcontext

    def discard(self):
        return []

    def monotonic(self):
        return self.now

    def upcoming(self, count):
        return "".join(key for key in self.keys if isinstance(key, str))[:count].partition("\n")[0]

    def read(self, seconds):
        if not self.keys:
            return Keys.ControlD
        key = self.keys.popleft()
        if callable(key):
            key()
            return self.read(seconds)
        if isinstance(key, float):
            self.now += key - 1
            return self.read(seconds)
        self.now += 1
        return Keys.Enter if key == "\n" else key


@pytest.fixture
def sitting(sheet, monkeypatch):
    """The answers, in the order of asking, that some keys give."""

    def press(classes, keys, is_live=True, task=None, session=Session, annotator=None, **settings):
        project = Project.read(sheet.parent / "run", str(sheet), classes, task=task)
        run = project.open_run(model="linear", strategy="random", initial=10, holdout=0, **settings)
        ids = [item.id for item in run.ask()]
        typist = Typist(keys(run, ids) if callable(keys) else keys, is_live)
        monkeypatch.setattr(asking, "Keyboard", lambda: typist)
        monkeypatch.setattr(asking, "time", typist)
        monkeypatch.setattr(place, "time", typist)
        asking.Terminal(session(run), False, annotator).run()
        answers = run.store.answers()
        return [answers[id].label for id in ids if id in answers]

    return press


@pytest.mark.parametrize("is_live", [True, False], ids=["typed", "piped"])
@pytest.mark.parametrize(
    "classes",
    [["spam", "urgent", "question", "issue"], ["2 stars", "1 star"], ["+1", "-1"], ["Spam", "Useful"]],
    ids=lambda classes: classes[0],
)
def test_typing_a_name_gives_that_class_and_nothing_else(classes, is_live, sitting):
    assert sitting(classes, "".join(f"{name.lower()}\n" for name in classes), is_live) == classes


def test_a_letter_that_begins_no_name_is_still_a_command(sitting, capsys):
    assert sitting(["spam", "ham"], ["1", "2", "u", Keys.Tab, "q", "1"]) == ["spam", None]
    assert "[Tab] skip  [u] undo  [q] quit" in " ".join(capsys.readouterr().out.split()).replace(" [", "  [")


def test_a_script_keeps_its_letters(sitting):
    assert sitting(["spam", "urgent"], "1s21uq1", is_live=False) == ["spam", None, "urgent"]


def test_a_misspelt_name_does_nothing(sitting, capsys):
    assert sitting(["card", "fee"], "1fraud suq2\n") == ["card"]
    assert "No class matches" in capsys.readouterr().out


def test_a_set_can_hold_a_class_that_begins_with_the_key_for_none(sitting):
    assert sitting(["-ve", "other"], "-ve\n\n-\n\n", task="multilabel") == [["-ve"], []]


def test_a_double_tap_or_a_held_key_answers_once(sitting):
    keys = ["1", 0.1, "1", 0.2, "1", 0.2, "1", 0.1, "2", "2", "s", 0.1, "s"]
    assert sitting(["card", "fee"], keys) == ["card", "fee", "fee", None]


def test_an_answer_from_elsewhere_neither_changes_the_item_nor_is_undone(sitting, capsys):
    def keys(run, ids):
        return [
            lambda: run.tell({ids[0]: "fee"}),
            Keys.Escape,  # the screen is drawn again
            "1",
            "1",
            lambda: run.tell({ids[1]: "fee"}),
            "u",
        ]

    assert sitting(["card", "fee"], keys) == ["fee", "fee"]
    shown = " ".join(capsys.readouterr().out.split())
    assert "already labelled" in shown and "nothing was undone" in shown


def test_a_class_that_is_a_digit_is_its_own_key():
    assert shortcuts(["0", "other", "1"]) == {"0": "0", "2": "other", "1": "1"}


def test_the_first_ten_classes_keep_their_digits_unless_digits_are_needed_to_type_the_others():
    assert shortcuts([*TEN, "tier 2", *(f"other {letter}" for letter in "abcdefgh")]) == shortcuts(TEN)
    assert shortcuts([*"0123456789", "other"])["7"] == "7"
    assert shortcuts([f"topic_{number}" for number in range(77)]) == {}
    assert shortcuts([*TEN, "5"]) == {}


@pytest.mark.parametrize(
    ("now", "have_moved"),
    [("abc", False), ("ab3", False), ("ab2", True), ("b", True), ("ba", True), ("ac", True)],
)
def test_only_adding_a_class_leaves_the_keys_as_they_were(now, have_moved):
    assert keys_have_moved(["a", "b"], list(now)) == have_moved


def test_an_eleventh_class_leaves_a_person_the_digits(sitting):
    assert sitting(TEN, "2+other\n02other\n") == ["fee", "app", "fee", "other"]


def test_among_many_classes_a_scripts_digits_and_letters_search_as_they_always_did(sitting):
    assert sitting([*TEN, "tier 2", "usual"], "2\nsu\n1\n", is_live=False) == ["tier 2", "usual"]


def test_a_new_class_may_not_take_over_a_digit(sitting, capsys):
    assert sitting(["card", "fee"], "+2\n2+5\n5") == ["fee", "5"]
    assert "The key 2 means fee" in capsys.readouterr().out


def test_a_digit_is_refused_once_after_the_classes_have_changed_elsewhere(sitting, capsys):
    def keys(run, ids):
        def remove():
            class_changes.remove(run.store, "card")

        return ["2", remove, "2", "1"]

    assert sitting(["card", "fee", "pin"], keys) == ["fee", "fee"]
    assert "Not saved: The classes were changed elsewhere" in capsys.readouterr().out


def test_a_script_stops_when_the_classes_change_under_it(sitting):
    with pytest.raises(Conflict, match="remaining keys were not used"):
        sitting(TEN[:3], lambda run, ids: ["2", lambda: class_changes.remove(run.store, "card"), "2"], False)


def test_the_lease_is_renewed_while_someone_reads_but_not_for_ever(sitting):
    seen = []

    def keys(run, ids):
        def lapse():
            leases.grant(run.store, Seat("a", "terminal"), ids[:1], -1)

        def look():
            seen.append([lease.id for lease in leases.live(run.store)] == ids[:1])

        return [lapse, 30.0, None, look, lapse, 4000.0, None, look, Keys.Escape, look]

    sitting(["card", "fee"], keys, annotator="a", lease=60)
    assert seen == [True, False, True]


def test_a_reader_is_told_that_their_item_was_answered_elsewhere(sitting, capsys):
    sitting(["card", "fee"], lambda run, ids: [lambda: run.tell({ids[0]: "fee"}, annotator="b"), 999.0, None])
    assert "answered or taken elsewhere" in capsys.readouterr().out


def test_a_note_is_typed_without_setting_off_keys_and_can_be_taken_away(sitting):
    notes = []

    def keys(run, ids):
        def look():
            notes.append([(flag.annotator, flag.note) for flag in flags.standing(run.store).get(ids[0], [])])

        return [*"!q1 s\n", look, *"!x", Keys.Escape, look, "!", *[Keys.Backspace] * 4, "\n", look, "2"]

    assert sitting(["card", "fee"], keys, annotator="a") == ["fee"]
    assert notes == [[("a", "q1 s")], [("a", "q1 s")], []]


def test_the_guide_is_shown_on_a_key_and_the_key_that_closes_it_labels_nothing(sitting, capsys):
    def keys(run, ids):
        guidelines.put(run.store, "[red]Fees\x1b first.")
        class_changes.describe(run.store, "fee", "A charge")
        return "?12"

    assert sitting(["card", "fee"], keys) == ["fee"]
    shown = capsys.readouterr().out
    assert shown.count(r"[red]Fees\x1b first.") == shown.count("fee: A charge") == 1


def test_a_long_item_is_read_in_pages_and_the_next_begins_at_its_top(sitting, sheet, monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "60", "LINES": "20"}.items():
        monkeypatch.setenv(name, value)
    words = [f"w{number}." for number in range(300)]
    sheet.write_text("\n".join(["text", *(f"no {row} {' '.join(words)}" for row in range(20))]))
    context = {"city": dict.fromkeys(range(20), "Oslo")}
    sitting(["card", "fee"], "   1", session=lambda run: Session(run, context=context))
    _, *pages, next_item = capsys.readouterr().out.split("\x1b[2J")
    assert all(page.count("\n") < 20 and "[1] card" in page for page in pages)
    assert list(dict.fromkeys(re.findall(r"w\d+\.", "".join(pages)))) == words
    assert "city: Oslo" in "".join(pages)
    assert "Lines 1 to" in next_item and "Lines 1 to" not in pages[-1]


def test_a_failure_to_train_is_shown_and_labelling_goes_on_while_there_are_items(sitting, capsys):
    class Failing(Trainer):
        def poke(self, is_dry):
            self.failure = ModelError("No memory.")

    assert len(sitting(["card", "fee"], "12" * 6, session=lambda run: Session(run, Failing(run)))) == 10
    assert "Training failed, and is tried again: No memory." in capsys.readouterr().out


def test_the_owner_confirms_corrects_or_passes_over_edited_rows(sitting, sheet, capsys):
    sitting(["card", "fee"], "111")
    store = Store.existing(sheet.parent / "run")
    first, second, third = store.labels()
    sheet.write_text(sheet.read_text().replace(" no ", " number "))
    with pytest.warns(AlloopWarning, match="edited"):
        sitting(["card", "fee"], [Keys.ControlE, "\n"], annotator="a")
    assert len(awaiting_review(store)) == 3
    with pytest.warns(AlloopWarning, match="edited"):
        sitting(["card", "fee"], [Keys.ControlE, "\n", 0.1, "\n", "1", "u", "2", "s"])
    assert store.labels() == {first: "card", second: "fee", third: "card"}
    assert list(awaiting_review(store)) == [third]
    assert TEXTS[int(first)][:22] in capsys.readouterr().out.partition("When it was labelled")[2]


def test_no_line_ends_between_a_key_and_its_class(sitting, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "40")
    classes = [f"{name} that has a long name" for name in TEN]
    sitting(classes, "")
    shown = capsys.readouterr().out
    assert all(f"[{key}] {name}" in shown for key, name in shortcuts(classes).items())


def test_whoever_brings_a_class_back_is_told_that_the_keys_have_moved(sitting, capsys):
    def keys(run, ids):
        class_changes.remove(run.store, "card")
        return "+card\n1"

    assert sitting(TEN[:3], keys) == ["card"]
    assert "Check the keys, which have moved" in " ".join(capsys.readouterr().out.split())


def test_a_name_typed_with_spaces_is_that_class_and_no_longer_one(sitting):
    assert sitting(["card_wrong_exchange_rate", "exchange_rate"], "exchange rate\n") == ["exchange_rate"]
