"""The terminal, through a pseudo-terminal."""

import os
import re
import select
import signal
import sys
import termios
import time

import pytest
from PIL import Image

from alloop.store import leases
from alloop.store.leases import Seat
from alloop.store.run import Store
from tests.labeling.messages import CLASSES, MARKUP, TOPICS, label_arguments, set_arguments, stored, topics_of
from tests.support import command_line, finish, start

PATIENCE = 90  # seconds
CLEAR = "\x1b[2J"


def on_terminal(arguments, device):
    sys.stdin = os.fdopen(os.open(device, os.O_RDWR | os.O_NOCTTY))
    os.environ.update(COLUMNS="120", LINES="40", TERM="xterm", COLORTERM="truecolor")
    os.environ.pop("NO_COLOR", None)
    command_line(arguments, device)


class Screen:
    """It is also drawn without a key, as when training begins, so a test says what it waits to see."""

    def __init__(self, arguments):
        self.keys, self.device = os.openpty()
        self.process = start(on_terminal, arguments, os.ttyname(self.device))
        self._written = b""

    def until(self, *words, ending=r"(\[q\] quit\S*|Class: .*)$"):
        """The latest screen, once it is whole and has these words."""
        while True:
            text = self._written.decode(errors="ignore").rpartition(CLEAR)[2]
            if all(word in text for word in words) and re.search(ending, text):
                return text
            assert select.select([self.keys], [], [], PATIENCE)[0], text
            self._written += os.read(self.keys, 65536)

    def press(self, keys, *words, **options):
        self._written = b""
        os.write(self.keys, keys.encode())
        return self.until(*words, **options)

    def stop(self, key="q", last_words="model.safetensors"):
        text = self.press(key, last_words, ending="")
        assert finish(self.process) == 0
        return text


@pytest.fixture
def screen():
    screens = []
    yield lambda arguments: screens.append(Screen(arguments)) or screens[-1]
    for one in screens:
        one.process.kill()


def item(text):
    return re.search(r"Item (\d+)", text)[1]


def eventually(condition):
    for _ in range(10 * PATIENCE):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("it did not come true")


def test_keys_label_skip_undo_and_quit_and_a_restart_carries_on(sheet, screen):
    run = sheet.parent / "run"
    sheet.write_text(sheet.read_text().replace("[red]", "[red]\x1b[2K"))
    one = screen(label_arguments(sheet))
    first = one.until()
    assert MARKUP + r"\x1b[2K" in first and "[1] <b>card</b>" in first
    second = one.press("1", "1 of 60")
    assert item(one.press("u", "Undone")) == item(first)
    assert item(one.press("2\x1b[15~7", "1 of 60")) == item(second)  # a function key holds digits
    third = one.press("s", "Skipped")
    fourth = one.press("+new\r3", "2 of 60")
    assert item(one.press("1", "3 of 60")) not in map(item, (first, second, third, fourth))
    assert "Item" in one.until("The model is training")
    one.stop()
    assert stored(run) == {item(first): CLASSES[1], item(third): "new", item(fourth): CLASSES[0]}
    assert termios.tcgetattr(one.device)[3] & termios.ECHO

    next_id = Store.existing(run, read_only=True).waiting()[0].id
    again = screen(["label", sheet, "--out", run])
    assert item(again.until("3 of 60")) == next_id
    os.kill(again.process.pid, signal.SIGINT)
    again.stop("")


def test_many_classes_are_searched_by_typing(sheet, screen):
    one = screen(
        label_arguments(sheet, classes=[f"topic_{number}" for number in range(75)] + ["lost_card", "card"])
    )
    first = one.until("Class: ")
    second = one.press("card\r", "1 of 60")
    third = one.press("card\x1b[B\r\r", "2 of 60")
    one.press("12\r", "3 of 60")
    assert stored(sheet.parent / "run") == {
        item(first): "card",
        item(second): "lost_card",
        item(third): "topic_12",
    }


def test_a_picture_is_drawn_in_its_colours(screen, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(3):
        Image.new("RGB", (8, 8), (200, 10, number)).save(tmp_path / f"photos/{number}.png")
    drawn = screen(label_arguments(tmp_path / "photos", model="cnn")).until()
    assert f"38;2;200;10;{item(drawn)};48;2;200;10;{item(drawn)}m▀" in drawn


def test_keys_typed_while_no_item_is_shown_label_nothing_and_ctrl_c_stops(sheet, screen):
    run = sheet.parent / "run"
    one = screen(label_arguments(sheet, "--budget", 3))
    first = one.until()
    store = Store.existing(run)
    leases.grant(store, Seat("a"), [asked.id for asked in store.waiting()[1:]], 600)
    one.press("1", "Other people have the last items", ending="")
    os.write(one.keys, b"1212")
    leases.release(store, Seat("a"))
    second = one.until("Item")
    one.press("\x1b[99~\x1b12", "2 of 3")  # a sequence that no table lists, and Alt-1
    one.stop("\x03")
    assert stored(run) == {item(first): CLASSES[0], item(second): CLASSES[1]}


def test_named_terminals_join_a_run_and_their_answers_set_off_training(sheet, screen):
    run = sheet.parent / "run"
    holder = screen(label_arguments(sheet, "--holdout", 0))
    held = holder.until()
    command = ["label", sheet, "--out", run, "--annotator", "a"]
    one, other = screen(command), screen([*command, "--classes", ",".join(CLASSES)])
    assert len({item(held), item(one.until()), item(other.until())}) == 3
    for count, key in enumerate("1212", 1):
        one.press(key, f"{count} of 60")
    assert "Nothing to undo" in other.press("u", "undo.")
    store = Store.existing(run)
    other.until("The model is training")  # though nobody has pressed a key where that happens
    one.stop(last_words="writes the results when it stops")
    assert not (run / "labelled.csv").exists()
    assert [vote.annotator for vote in store.annotations()] == ["a"] * 4
    holder.stop()
    other.press("1", "5 of 60")
    other.stop(last_words="has stopped")
    assert not leases.read(store)


def with_input(arguments, keys, piped, log):
    if piped:
        reading, writing = os.pipe()
        os.write(writing, keys.encode())
        os.close(writing)
        sys.stdin = os.fdopen(reading)
    else:
        log.with_name("keys").write_text(keys)
        sys.stdin = log.with_name("keys").open()
    command_line(arguments, log)


@pytest.mark.parametrize("piped", [True, False])
def test_keys_from_a_pipe_or_a_file_all_count(piped, sheet):
    assert finish(start(with_input, label_arguments(sheet), "12\n1212", piped, sheet.with_name("log"))) == 0
    assert list(stored(sheet.parent / "run").values()) == CLASSES * 3


def test_digits_toggle_a_set_and_the_empty_set_takes_two_different_keys(sets_sheet, screen):
    run = sets_sheet.parent / "run"
    one = screen(set_arguments(sets_sheet, "--suggest", "--holdout", 0))
    first = one.until()
    second = one.press("3212\r", "Saved pin, card")
    refused = one.press("\r\r\r11\r--\r1-", "Nothing is chosen", "Chosen: none of these", "1 of 64")
    assert item(refused) == item(second)
    third = one.press("\r\r", "2 of 64")
    fourth = one.press("1s", "Skipped", "Chosen: nothing yet")
    fifth = one.press("-2\r", "3 of 64")
    assert stored(run) == {
        int(item(first)): ["card", "pin"],
        int(item(second)): [],
        int(item(fourth)): ["fee"],
    }
    assert item(third) not in (item(second), item(fourth))

    assert "suggests" not in fifth  # it did not wait for the model
    eventually(lambda: Store.existing(run, read_only=True).last_query() == 1)
    sixth = one.press("s", "Skipped")
    suggested = topics_of(re.search(r"The model suggests (.*)\. \[=\]", sixth)[1])
    assert item(one.press("\r", "Nothing is chosen")) == item(sixth)
    one.press("=+new\r4\r", "4 of 64")
    assert stored(run)[int(item(sixth))] == [*suggested, "new"]


def test_a_set_among_many_classes_is_searched_by_typing(sets_sheet, screen):
    one = screen(set_arguments(sets_sheet, classes=[*TOPICS, *(f"topic-{number}" for number in range(20))]))
    first = one.until("Class: ")
    second = one.press("pin\rc-12\rfee\rpin\r\r\r\r", "1 of 64")
    one.press("-\r", "2 of 64")
    assert stored(sets_sheet.parent / "run") == {int(item(first)): ["fee", "topic-12"], int(item(second)): []}
