"""The Finish screen, and the queue of labels that may be wrong."""

import re

import pandas as pd
from playwright.sync_api import expect

from tests.labeling.page.site import open_session
from tests.labeling.page.steps import card_ids, fits, go, shown
from tests.topics import NAMES, messages

TEXTS, LABELS = messages(150)


def opened(tmp_path, serve, labels):
    pd.DataFrame({"text": TEXTS, "label": labels + [""] * (150 - len(labels))}).to_csv(
        tmp_path / "t.csv", index=False
    )
    return serve(open_session(tmp_path / "t.csv", NAMES, model="svm", budget=len(labels)))


def test_from_the_forecast_to_the_statement(tmp_path, serve, visit):
    site = opened(tmp_path, serve, LABELS[:100])
    page = visit(site.address(), width=360)
    go(page, "Finish")
    expect(page.locator("#forecast")).to_contain_text("more labels are needed")
    page.fill("#max-error", "100")
    page.keyboard.press("Tab")
    expect(page.locator("#finish-begin")).to_be_disabled()
    page.fill("#max-error", "20")
    page.keyboard.press("Tab")
    assert fits(page)
    page.click("#finish-begin")
    shown(page)
    for labels in range(100, 100 + len(site.store.waiting())):
        expect(page.locator("#count")).to_contain_text(
            re.compile(rf"^{labels} of about \d+ labels; step 2 of 3")
        )
        page.keyboard.press(str(NAMES.index(LABELS[int(shown(page))]) + 1))
    expect(page.locator("#item")).to_contain_text("every row has a label")
    go(page, "Finish")
    expect(page.locator("#statement")).to_contain_text("at most 20% of the 150 rows")
    expect(visit(site.address("a")).locator("#screens a", has_text="Finish")).to_be_hidden()


def test_suspects_are_kept_or_changed_by_key(tmp_path, serve, visit):
    given = LABELS[:100]
    for row in (5, 9):
        given[row] = NAMES[NAMES.index(given[row]) - 1]
    site = opened(tmp_path, serve, given)
    page = visit(site.address())
    go(page, "Review")
    page.get_by_role("link", name="May be wrong").click()
    page.click("#find-suspects")
    first, second = map(int, card_ids(page, 2))
    expect(page.locator(".card").first).to_be_focused()
    page.keyboard.press("s")
    page.keyboard.press("=")
    expect(page.locator("#review-note")).to_have_text("Nothing is left in this list.")
    assert (site.store.labels()[first], site.store.labels()[second]) == (LABELS[first], given[second])
