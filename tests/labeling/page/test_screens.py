"""Guidelines, Find, a screenful, Review, Classes, Team and Progress."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from alloop.cli import estimate
from alloop.labeling.figures import Figures
from alloop.store import leases
from alloop.store.tables import vote_table
from tests.labeling.messages import MARKUP, TOPICS
from tests.labeling.page.site import open_session, wait_until
from tests.labeling.page.steps import HIDE, card_ids, fits, go, poll, press, shown

TEXTS = [f"about my {TOPICS[row % 3]} number {row} {MARKUP}" for row in range(90)]


@pytest.fixture
def table(tmp_path):
    pd.DataFrame({"text": TEXTS}).to_csv(tmp_path / "topics.csv", index=False)
    return tmp_path / "topics.csv"


@pytest.fixture
def site(table, serve):
    return serve(open_session(table, TOPICS, context={"channel": dict.fromkeys(range(90), "<i>chat")}))


def test_guidelines_descriptions_and_context_are_at_hand_and_flags_reach_the_owner(site, visit):
    owner = visit(site.address())
    annotator = visit(site.address("a"), width=360)
    go(owner, "Classes")
    owner.get_by_label("Describe fee").click()
    owner.keyboard.type("a <i>charge")
    owner.keyboard.press("Tab")
    owner.keyboard.press("Enter")
    expect(owner.locator("#class-list .prose")).to_have_text("a <i>charge")
    go(owner, "Label")
    owner.click("#edit-guidelines")
    owner.keyboard.type("If in doubt, <b>skip 1.")
    owner.keyboard.press("Escape")
    owner.click("#edit-guidelines")  # the draft is still there
    owner.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(owner.locator("#message")).to_have_text("Saved the guidelines.")

    poll(annotator)
    expect(annotator.locator("#guidelines")).to_have_text("If in doubt, <b>skip 1.")
    expect(annotator.locator("#classes .description")).to_have_text("a <i>charge")
    expect(annotator.locator("#item .context dd")).to_have_text("<i>chat")
    expect(annotator.locator("#edit-guidelines")).to_be_hidden()
    annotator.keyboard.press("?")
    expect(annotator.get_by_role("dialog")).to_contain_text("<b>skip 1.")
    annotator.keyboard.press("Escape")
    id = shown(annotator)
    annotator.keyboard.type("!2 topics <u>in one\n")
    expect(annotator.locator("#flag")).to_contain_text("Flagged")
    assert not site.store.answers() and fits(annotator)

    go(owner, "Review")
    owner.get_by_role("link", name="Flagged 1").click()
    assert card_ids(owner, 1) == [id]
    expect(owner.locator(".card .flag")).to_have_text("Flagged by a: 2 topics <u>in one")
    owner.get_by_role("button", name="Clear the flag").click()
    expect(owner.get_by_role("link", name="Flagged 0")).to_be_visible()


def test_search_results_are_labelled_in_place_and_none_is_passed_over(site, visit):
    page = visit(site.address("a"), width=360)
    go(page, "Find")
    expect(page.locator("#words")).to_be_focused()
    page.keyboard.type("fee")
    page.check("#only-open")
    found = card_ids(page, 24)
    page.focus("#words")
    page.keyboard.press("ArrowDown")
    page.keyboard.type("22\npi\n")
    expect(page.locator(".card .outcome")).to_have_text(["Saved"] * 3)
    assert site.labels() == dict(zip(found, ["fee", "fee", "pin"], strict=False))
    page.keyboard.press("u")
    expect(page.locator(".card").nth(2)).to_be_focused()
    expect(page.locator(".card .label")).to_have_text(["fee", "fee"])

    page.click("#find-more")  # the two that are labelled have left the server's list
    assert sorted(map(int, card_ids(page, 30))) == list(range(1, 90, 3))
    assert fits(page) and not page.locator("main img, main i").count()
    page.keyboard.press("/")
    expect(page.locator("#likeness")).to_contain_text("about my fee")
    expect(page.locator(".card .text").first).to_contain_text("about my fee")


def test_a_screenful_is_fixed_saved_through_an_outage_and_undone(site, visit):
    site.answer(1, "fee", "a")
    page = visit(site.address("a"))
    page.locator("#history button").click()
    expect(page.locator("#heading")).to_contain_text("Correcting")
    page.keyboard.press("*")
    offered = card_ids(page, 12)
    expect(page.locator("#bulk-label")).to_contain_text("For all: fee")
    for key in ("ArrowDown", "Space", "ArrowDown", "3"):
        page.keyboard.press(key)
    expect(page.locator("#bulk-save")).to_contain_text("Save 11 labels")
    with site.failing("/api/bulk", 503):
        page.keyboard.press("Control+Enter")
        expect(page.locator("#unsaved")).to_contain_text("Waiting: 11 labels given in bulk")
        site.answer(int(offered[2]), "card", "a")
    expect(page.locator("#message")).to_have_text("Saved 10 labels in bulk.")
    expect(page.locator("#unsaved")).to_contain_text(f"Not saved: “fee” for item {offered[2]}")
    votes = vote_table(site.store).query("source == 'bulk'")
    given = dict(zip(votes["id"].astype(str), votes["label"], strict=True))
    assert given == {offered[1]: "pin"} | dict.fromkeys(offered[3:], "fee")

    page.click("#bulk-undo")
    expect(page.locator("#bulk-save")).to_contain_text("Save 10 labels")
    assert site.labels() == {"1": "fee", offered[2]: "card"}
    page.reload()
    card_ids(page, 12)
    page.get_by_role("link", name="Cancel").click()
    shown(page)
    wait_until(lambda: len(leases.live(site.store)) == 1)


def test_the_owner_settles_disagreements_by_keyboard_and_an_annotator_sees_only_their_own(site, visit):
    for id in range(3):
        site.answer(id, "card", "a")
        site.answer(id, "fee", "b")
    site.answer(3, None, "b")
    owner = visit(site.address() + "#review?show=disputed")
    queue = card_ids(owner, 3)
    expect(owner.locator(".card").first).to_be_focused()
    expect(owner.locator(".card").first.locator(".votes li")).to_have_text(
        ["a cardgiven by a", "b feegiven by b"]
    )
    standing = site.labels()[queue[2]]
    owner.keyboard.type("b3=")
    expect(owner.locator(".card .outcome")).to_have_text(["Saved"] * 3)
    expect(owner.get_by_role("link", name="Disagreements 0")).to_be_visible()
    assert site.labels() == dict(zip(queue, ["fee", "pin", standing], strict=True))
    owner.keyboard.press("ArrowLeft")
    expect(owner.get_by_role("link", name="Disagreements 1")).to_be_visible()
    expect(owner.locator(".card", has_text="Disputed")).to_have_count(1)
    owner.select_option("#by-annotator", label="b")
    assert card_ids(owner, 4) == ["3", "2", "1", "0"]
    owner.select_option("#by-class", label="pin")
    assert card_ids(owner, 1) == [queue[1]]

    annotator = visit(site.address("a") + "#team")
    shown(annotator)
    go(annotator, "Review")
    expect(annotator.locator(".card .label")).to_have_text(["card"] * 3)
    expect(annotator.locator("#filters a")).to_contain_text(["All", "Flagged", "Skipped", "Given in bulk"])
    expect(annotator.locator("#filters a")).to_have_count(4)
    assert not annotator.locator(".votes").count() and "/api/team" not in site.requests


def test_a_set_is_corrected_in_review(table, serve, visit):
    site = serve(open_session(table, TOPICS, task="multilabel"))
    site.answer(0, ["card"])
    page = visit(site.address() + "#review")
    card_ids(page, 1)
    page.keyboard.press("ArrowDown")
    page.keyboard.type("23")
    expect(page.locator("#pick-chosen button")).to_have_text(["card ×", "fee ×", "pin ×"])
    page.keyboard.type("1\n")
    expect(page.locator(".card .label")).to_have_text("fee, pin")
    expect(page.locator(".card")).to_be_focused()
    assert site.labels() == {"0": ["fee", "pin"]}


def test_classes_are_renamed_merged_and_removed_after_a_word_on_their_labels(site, visit):
    for id, label in enumerate(["card", "fee", "fee", "pin"]):
        site.answer(id, label, "a")
    annotator = visit(site.address("a"))
    shown(annotator)
    annotator.evaluate(HIDE)  # so it meets all the changes at once
    page = visit(site.address() + "#classes", width=360)
    dialog = page.get_by_role("dialog")
    page.get_by_label("Rename pin").click()
    page.keyboard.type("card\n")
    expect(dialog.get_by_role("alert")).to_contain_text("exists already")
    dialog.get_by_label("New name").fill("<i>code")
    page.keyboard.press("Enter")
    expect(page.locator("#class-list b")).to_have_text(["card", "fee", "<i>code"])

    page.get_by_label("Remove fee").click()
    expect(dialog).to_contain_text("Its 2 labels will no longer count")
    assert len(site.labels()) == 4 and fits(page)
    dialog.get_by_role("button", name="Remove").click()
    expect(page.locator("#undo-class")).to_contain_text("Undo: Removed fee")
    assert site.labels() == {"0": "card", "3": "<i>code"}
    page.click("#undo-class")
    page.get_by_label("Merge fee").click()
    dialog.get_by_label("Into").select_option("card")
    dialog.get_by_role("button", name="Merge").click()
    expect(page.locator("#class-list .about")).to_have_text(["card 3 labels", "<i>code 1 label"])

    annotator.evaluate("delete document.hidden")
    poll(annotator)
    expect(annotator.locator("#classes .name")).to_have_text(["card", "<i>code"])
    expect(annotator.get_by_role("dialog")).to_contain_text("2 <i>code")
    annotator.keyboard.press("2")  # it meant fee a moment ago
    expect(annotator.locator("#message")).to_have_text("The classes have changed.")
    assert len(site.labels()) == 4

    page.click("#undo-class")
    expect(page.locator("#class-list .about")).to_have_count(3)
    poll(annotator)
    expect(annotator.locator("dialog li")).to_have_text(
        ["1 card", "2 fee", "3 <i>code"]
    )  # and no older notice


def test_the_owner_invites_copies_a_link_and_revokes_it(site, visit):
    owner = visit(site.address() + "#team", width=360)
    owner.context.grant_permissions(["clipboard-read", "clipboard-write"])
    owner.fill("#invitee", "<i>a")
    owner.keyboard.press("Enter")
    owner.get_by_label("Copy link: <i>a").click()
    expect(owner.locator("#message")).to_contain_text("Copied")
    annotator = visit(owner.evaluate("navigator.clipboard.readText()"))
    expect(annotator.locator("#who")).to_have_text("You: <i>a")
    press(annotator, "1", 1)

    owner.get_by_label("Revoke: <i>a").click()
    owner.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    row = owner.locator("#annotators li", has_text="<i>a")
    expect(row).to_contain_text("Revoked")
    expect(row).to_contain_text("1 label · 0 skips")
    assert fits(owner)
    poll(annotator)
    expect(annotator.get_by_role("heading", level=1)).to_have_text("This link no longer works")


def test_progress_draws_only_what_is_known(site, visit, monkeypatch):
    for id, label in enumerate(["fee", "fee", "pin"]):
        site.answer(id, label)
    page = visit(site.address() + "#progress", width=360)
    expect(page.locator("#counts li")).to_have_text(["fee2", "pin1", "card0"])
    expect(page.locator("#confusions")).to_contain_text("none yet")
    assert not page.locator("svg").count()

    now = Figures.now
    curve = [[50, 0.5, 0.25, 0.75], [100, 0.75, 0.5, 1.0]]
    monkeypatch.setattr(Figures, "now", lambda figures: now(figures) | {"curve": curve})
    poll(page)
    band = page.locator("#curve polygon").bounding_box()
    top, half, quarter, bottom = (
        page.locator("#curve .grid").nth(line).bounding_box() for line in (4, 2, 1, 0)
    )
    assert band["x"] == pytest.approx(bottom["x"] + bottom["width"] / 2, abs=1)
    assert (band["y"], band["y"] + band["height"]) == pytest.approx((top["y"], quarter["y"]), abs=1)
    first = page.locator("#curve circle").first.bounding_box()
    assert first["y"] + first["height"] / 2 == pytest.approx(half["y"], abs=1) and fits(page)


def test_an_estimate_has_only_labelling_history_and_guidelines(cli, monkeypatch, serve, visit):
    pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=TOPICS).to_csv(
        "saved.csv", index=False
    )
    pd.DataFrame({"text": TEXTS}).to_csv("new.csv", index=False)
    pages = []

    def sit(session, *arguments, **options):
        site = serve(session)
        site.post("guidelines", text="Read it all.")
        page = visit(site.address() + "#progress")
        press(page, "1", 1)
        page.keyboard.press("*")  # no command here, so it is typed
        expect(page.locator("#search")).to_have_value("*")
        expect(page.locator("#guidelines")).to_have_text("Read it all.")
        expect(page.locator("#history b")).to_have_text(["card"])
        expect(page.locator(":is(#screens, #tools, #suggest, #accuracy):visible")).to_have_count(0)
        page.close()
        pages.append(page)

    monkeypatch.setattr(estimate, "sit", sit)
    cli("estimate", "new.csv", "--saved", "saved.csv", "--out", "check", "--web", "--budget", 12)
    assert len(pages) == 1
