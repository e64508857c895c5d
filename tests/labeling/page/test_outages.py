"""No answer is lost, doubled or called saved too soon, whatever becomes of the server."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from alloop.store.leases import Seat
from alloop.store.tables import vote_table
from tests.labeling.messages import CLASSES, label_arguments, stored
from tests.labeling.page.site import wait_until
from tests.labeling.page.steps import press, shown
from tests.support import command_line, finish, start


@pytest.fixture
def command(tmp_path):
    processes = []

    def started(arguments):
        log = tmp_path / f"server-{len(processes)}.log"
        log.touch()
        processes.append(start(command_line, [*arguments, "--web"], log))
        wait_until(lambda: "Open http" in log.read_text() or not processes[-1].is_alive(), 120)
        found = re.search(r"Open (\S+)\n", log.read_text())
        assert found, log.read_text()
        return processes[-1], found[1]

    yield started
    for process in processes:
        process.kill()


def test_an_answer_outlives_a_killed_command_and_a_closed_tab(sheet, command, visit):
    run = sheet.parent / "run"
    server, address = command(label_arguments(sheet, "--port", 0, "--initial", 20, "--query-size", 20))
    page = visit(address)
    first = press(page, "1", 1)
    second = shown(page)
    server.kill()
    finish(server)
    page.keyboard.press("2")
    expect(page.locator("#unsaved")).to_contain_text(f"Waiting: “{CLASSES[1]}” for item {second}")
    expect(page.locator("#message")).to_have_text("Not saved yet.")
    page.close()

    server, again = command(label_arguments(sheet, "--initial", 20, "--query-size", 20))
    assert again == address and stored(run) == {first: CLASSES[0]}
    page = visit(address, beside=page)
    expect(page.locator("#message")).to_have_text(f"Saved: {CLASSES[1]}")
    expect(page.locator("#unsaved")).to_be_empty()
    expect(page.locator("#undo")).to_be_disabled()  # it was another tab's answer

    os.kill(server.pid, signal.SIGINT)
    assert finish(server) == 0
    assert stored(run) == {first: CLASSES[0], second: CLASSES[1]} and (run / "labelled.csv").exists()


@pytest.mark.parametrize("status", [500, 503])
def test_an_answer_waits_through_a_reload_while_the_server_cannot_take_it(status, site, visit):
    page = visit(site.address())
    id = shown(page)
    with site.failing("/api/answer", status):
        page.keyboard.press("1")
        expect(page.locator("#unsaved")).to_contain_text("The store is busy.")
        page.reload()
        expect(page.locator("#unsaved")).to_contain_text(f"Waiting: “{CLASSES[0]}” for item {id}")
        expect(page.locator("#item")).to_contain_text("Your answer is kept")
        page.keyboard.press("2")
    expect(page.locator("#message")).to_have_text(f"Saved: {CLASSES[0]}")
    assert shown(page) != id and site.labels() == {id: CLASSES[0]}
    press(page, "u", 0)


def test_an_answer_whose_reply_never_came_is_stored_once_and_can_be_undone(site, visit):
    page = visit("about:blank")
    page.clock.install()
    page.goto(site.address())
    id = shown(page)
    with site.slow("/api/answer"):
        page.keyboard.press("1")
        wait_until(site.labels)
        page.clock.fast_forward(11_000)
        expect(page.locator("#unsaved")).to_contain_text("Waiting")
        expect(page.locator("#message")).to_have_text("Not saved yet.")
    expect(page.locator("#message")).to_have_text(f"Saved: {CLASSES[0]}")
    assert site.requests.count("/api/answer") == 2 and len(vote_table(site.store)) == 1
    press(page, "u", 0)
    assert shown(page) == id


def test_a_refused_answer_stays_visible_until_it_is_dismissed(site, visit):
    page = visit(site.address())
    id = shown(page)
    with site.failing("/api/answer", 503):
        page.keyboard.press("2")
        expect(page.locator("#unsaved")).to_contain_text("Waiting")
        site.session.answer(Seat(), id, CLASSES[0])
    refusal = re.compile(f"Not saved: “{CLASSES[1]}” for item {id}. That item was already labelled")
    expect(page.locator("#unsaved")).to_contain_text(refusal)
    press(page, "1", 2)
    page.reload()
    press(page, "1", 3)
    expect(page.locator("#unsaved")).to_contain_text(refusal)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#unsaved")).to_be_empty()
    assert site.labels()[id] == CLASSES[0]


def test_a_browser_that_stores_nothing_keeps_the_answer_in_its_tab_and_says_so(site, visit):
    page = visit(site.address())
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    id = shown(page)
    with site.failing("/api/answer", 503):
        page.keyboard.press("1")
        expect(page.locator("#unsaved")).to_contain_text("Keep this tab open")
    expect(page.locator("#count")).to_contain_text("1 of")
    assert site.labels() == {id: CLASSES[0]}
