"""Two people at once, in Firefox."""

import pytest

from alloop.store import links
from alloop.store.tables import vote_table
from tests.labeling.messages import CLASSES
from tests.labeling.page.firefox import DOWN, ENTER, ESCAPE, PATH, start_firefox
from tests.labeling.page.site import wait_until

pytestmark = pytest.mark.skipif(PATH is None, reason="Firefox is not installed")


@pytest.fixture
def firefox(tmp_path):
    (tmp_path / "profile").mkdir()
    with start_firefox(tmp_path / "profile") as started:
        yield started


def shown(window):
    window.wait_for("#work[aria-busy=false] #heading", "Item ")
    return window.text("#heading bdi")


def test_two_people_label_through_slow_replies_a_restart_and_a_revoked_link(site, firefox):
    one = firefox.visit(site.address("a"))
    other = firefox.visit(site.address("b"))
    ones_first = shown(one)
    others_first = shown(other)
    assert ones_first != others_first and one.text("#who") == "You: a"

    with site.slow("/api/answer"):
        one.type("12")
        other.type("2mon")
        wait_until(lambda: len(site.labels()) == 2)
    one.wait_for("#count", "2 of")
    other.wait_for("#count", "2 of")
    others_second = shown(other)
    other.type(ENTER)
    other.wait_for("#count", "3 of")
    shown(one)
    one.type("u")
    one.wait_for("#heading", f"Item {ones_first}")
    assert site.labels() == {others_first: CLASSES[1], others_second: CLASSES[1]}

    site.stop()
    one.type("2")
    one.wait_for("#unsaved", f"Waiting: “{CLASSES[1]}” for item {ones_first}")
    with site.failing("/api/answer", 503):
        site.start()
        one.reload()
        one.wait_for("#unsaved", "The store is busy.")
    one.wait_for("#message", f"Saved: {CLASSES[1]}")

    one.goto(site.address("a") + "#review")
    one.wait_for(".card h2", ones_first)
    one.type(f"?{ESCAPE}{DOWN}{ENTER}card{ENTER}")
    one.wait_for(".card .outcome", "Saved")
    votes = vote_table(site.store).query("current")
    assert votes[["id", "annotator", "label"]].to_numpy().tolist() == [
        [others_first, "b", CLASSES[1]],
        [others_second, "b", CLASSES[1]],
        [ones_first, "a", CLASSES[0]],
    ]

    links.revoke(site.store, "b")
    other.wait_for("h1", "This link no longer works")
    assert not firefox.errors
