"""Several people, and several tabs, at once."""

import asyncio
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from alloop.store import leases, links
from alloop.store.tables import vote_table
from tests.labeling.messages import CLASSES
from tests.labeling.page.site import wait_until
from tests.labeling.page.steps import HIDE, card_ids, go, poll, press, shown


def held(site):
    return {lease.id for lease in leases.live(site.store)}


def test_two_people_label_through_slow_replies_and_a_restart(site, visit):
    one = visit(site.address("a"))
    other = visit(site.address("b"))
    expect(one.locator("#who")).to_have_text("You: a")
    expect(other.locator("#screens a:visible")).to_have_text(["Label", "Find", "Review", "Progress"])
    ones_first = shown(one)
    others_first = shown(other)
    assert ones_first != others_first

    with site.slow("/api/answer"):
        one.keyboard.type("12")
        other.keyboard.type("2mon")
        wait_until(lambda: len(site.labels()) == 2)
        expect(one.locator("#message")).to_have_text("Saving…")
    expect(one.locator("#count")).to_contain_text("2 of")
    expect(other.locator("#count")).to_contain_text("2 of")
    others_second = press(other, "Enter", 3)
    assert shown(one) != ones_first
    one.keyboard.press("u")
    expect(one.locator("#heading")).to_have_text(f"Item {ones_first}")
    assert site.labels() == {others_first: CLASSES[1], others_second: CLASSES[1]}

    others_third = shown(other)
    site.stop()
    one.keyboard.press("2")
    expect(one.locator("#unsaved")).to_contain_text(f"Waiting: “{CLASSES[1]}” for item {ones_first}")
    expect(other.locator("#connection")).to_contain_text("does not answer")
    site.start()
    expect(one.locator("#message")).to_have_text(f"Saved: {CLASSES[1]}")
    expect(other.locator("#connection")).to_be_empty()
    assert press(other, "1", 4) == others_third

    go(one, "Review")
    assert card_ids(one, 1) == [ones_first]
    one.keyboard.press("ArrowDown")
    one.keyboard.press("1")
    expect(one.locator(".card .outcome")).to_have_text("Saved")
    votes = vote_table(site.store).query("current")
    assert sorted(votes[["id", "annotator", "label"]].to_numpy().tolist()) == sorted(
        [
            [ones_first, "a", CLASSES[0]],
            [others_first, "b", CLASSES[1]],
            [others_second, "b", CLASSES[1]],
            [others_third, "b", CLASSES[0]],
        ]
    )


def test_each_tab_has_its_own_item_and_undo_and_gives_the_item_up_when_closed(site, visit):
    page = visit(site.address())
    answered = press(page, "1", 1)
    with page.expect_popup() as opening:  # it starts with a copy of the tab's storage, as a duplicate does
        page.evaluate("open(location.href)")
    copy = opening.value
    ids = {shown(page), shown(copy)}
    assert held(site) == ids and len(ids) == 2
    copy.keyboard.press("u")
    expect(copy.locator("#message")).to_have_text("This tab has nothing to undo.")
    copy.close()
    wait_until(lambda: held(site) == {shown(page)})
    assert site.labels() == {answered: CLASSES[0]}


def test_a_hidden_tab_lets_its_lease_lapse_but_its_item_stays_before_its_reader(site, visit):
    away = visit("about:blank")
    away.clock.install()
    away.goto(site.address("a"))
    id = shown(away)
    away.evaluate(HIDE)
    away.wait_for_load_state("networkidle")
    site.store.execute("UPDATE leases SET until = 0")
    away.clock.run_for(10_000)
    assert shown(visit(site.address("b"))) == id
    assert [lease.seat.annotator for lease in leases.live(site.store)] == ["b"]

    away.evaluate("delete document.hidden")
    poll(away)
    expect(away.locator("#lapsed")).to_be_visible()
    assert press(away, "1", 1) == id
    assert site.labels() == {id: CLASSES[0]}
    expect(away.locator("#lapsed")).to_be_hidden()


def test_a_link_that_is_revoked_while_open_shows_only_what_to_do(site, visit):
    page = visit(site.address("a"))
    id = shown(page)
    with site.slow("/api/state"):
        links.revoke(site.store, "a")
        page.keyboard.press("1")
        expect(page.locator("#unsaved")).to_contain_text("Waiting")
    expect(page.get_by_role("heading", level=1)).to_have_text("This link no longer works")
    text = page.inner_text("body")
    assert "ask the project's owner" in text and f"“{CLASSES[0]}” for item {id}" in text
    assert "onerror" not in page.content() and not site.labels()
    page.keyboard.type("1?")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("This link does not work")


@pytest.fixture
def tunnel(site):
    """Another local port, whose bytes go to the site unchanged, as with `ssh -L`."""

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", site.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    server = asyncio.run_coroutine_threadsafe(asyncio.start_server(forward, "127.0.0.1", 0), loop).result()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)
    wait_until(lambda: not asyncio.all_tasks(loop))
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_a_link_works_through_a_tunnel_from_another_port(site, tunnel, visit):
    page = visit(f"http://localhost:{tunnel}/?token={site.token('a')}")
    id = press(page, "2", 1)
    assert site.labels() == {id: CLASSES[1]}
