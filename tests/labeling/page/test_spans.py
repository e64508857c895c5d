"""Marking spans by mouse and by keys, in texts where JavaScript counts otherwise than Python."""

import json

from playwright.sync_api import expect

from tests.labeling.page.site import open_session
from tests.labeling.page.steps import card_ids, fits, go, press, shown
from tests.tasks.samples import span
from tests.trips import trips

START = "👨‍👩‍👧 <b>😀 Zu\u0308rich to New York on monday"
ZURICH, NEW_YORK, MONDAY = span(11, 18, "city"), span(22, 30, "city"), span(34, 40, "day")
# Where on the screen the text's UTF-16 units from `start` to `end` are.
_BOX = """([start, end]) => {
  const walker = document.createTreeWalker(document.querySelector(".editable"), NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let done = 0, node; (node = walker.nextNode()); done += node.length) {
    if (done <= start && start < done + node.length) range.setStart(node, start - done);
    if (done < end && end <= done + node.length) range.setEnd(node, end - done);
  }
  return range.getBoundingClientRect().toJSON();
}"""


def opened(tmp_path, serve, records, suggest=False, **settings):
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    session = open_session(tmp_path / "t.jsonl", ["city", "day"], "spans", model="tagger", **settings)
    return serve(session, suggest=suggest)


def alike(count=6):
    return [{"text": f"{START} {number}"} for number in range(count)]


def drag(page, words):
    start = len(START[: START.index(words)].encode("utf-16-le")) // 2
    box = page.evaluate(_BOX, [start, start + len(words)])
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["left"] + 1, middle)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, middle, steps=3)
    page.mouse.up()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def test_a_drag_takes_whole_words_and_with_alt_single_characters(tmp_path, serve, visit):
    site = opened(tmp_path, serve, alike())
    page = visit(site.address())
    shown(page)
    expect(page.locator(".editable")).to_contain_text("<b>😀")
    drag(page, "ew Yo")
    expect(page.locator(".selection")).to_have_text("New York")
    page.locator("#classes button", has_text="city").click()
    drag(page, "ric")
    keys(page, "1")
    page.keyboard.down("Alt")
    drag(page, "mon")
    page.keyboard.up("Alt")
    keys(page, "2")
    id = press(page, "Enter", 1)
    assert site.labels() == {id: [ZURICH, NEW_YORK, span(34, 37, "day")]}
    expect(page.locator("#history")).to_contain_text("New York (city)")


def test_keys_select_mark_remove_skip_undo_and_correct(tmp_path, serve, visit):
    site = opened(tmp_path, serve, alike())
    page = visit(site.address(), width=360)
    shown(page)
    keys(page, "Enter")
    expect(page.locator("#message")).to_contain_text("Nothing is chosen")
    keys(
        page,
        *["ArrowRight"] * 6,
        "1",
        "ArrowRight",
        "ArrowRight",
        "Shift+ArrowRight",
        "1",
        "End",
        "ArrowLeft",
        "Enter",
    )
    expect(page.locator("#message")).to_contain_text("Give the selected words a class")
    page.keyboard.type("da\n")
    expect(page.locator(".editable mark")).to_have_count(3)
    assert fits(page)
    first = press(page, "Enter", 1)
    assert site.labels() == {first: [ZURICH, NEW_YORK, MONDAY]}
    keys(page, "-")
    second = press(page, "Enter", 2)
    assert site.labels()[second] == []
    press(page, "<", 1)
    assert press(page, ">", 1) == second
    page.locator("#history button", has_text="New York (city)").click()
    expect(page.locator(".editable mark")).to_have_count(3)
    keys(page, "]", "Delete", "]", "2")
    press(page, "Enter", 1)
    assert site.labels() == {first: [NEW_YORK | {"label": "day"}, MONDAY]}


def test_a_suggestion_is_accepted_or_fixed_and_review_changes_a_label(tmp_path, serve, visit):
    texts, labels = trips(40)
    known = [{"text": text, "spans": label} for text, label in zip(texts, labels, strict=True)]
    site = opened(tmp_path, serve, known + alike(), suggest=True)
    site.session.work.ask()
    page = visit(site.address())
    first = shown(page)
    suggested = site.store.asked()[int(first)].prediction
    assert MONDAY in suggested
    expect(page.locator("mark.offered")).to_have_count(len(suggested))
    keys(page, "=")
    press(page, "Enter", 41)
    assert site.labels()[first] == suggested
    keys(page, "=")
    page.locator(".editable mark", has_text="monday").click()
    keys(page, "1")
    second = press(page, "Enter", 42)
    assert MONDAY | {"label": "city"} in site.labels()[second]

    expect(page.locator("#screens a", has_text="Finish")).to_be_hidden()
    go(page, "Review")
    assert card_ids(page, 24)[0] == second
    page.locator(".card").first.get_by_text("Change…").click()
    page.locator("dialog mark", has_text="monday").click()
    keys(page, "2", "Enter")
    expect(page.locator(".card").first.locator("mark[data-label=day]")).to_have_text("monday")
    assert MONDAY in site.labels()[second]


def test_enter_accepts_a_suggestion_and_a_change_keeps_its_other_spans(tmp_path, serve, visit):
    label = [ZURICH, NEW_YORK, MONDAY]
    known = [{"text": f"{START} {number}", "spans": label} for number in range(10, 35)]
    site = opened(tmp_path, serve, known + alike(), suggest=True, holdout=0)
    site.session.work.ask()
    page = visit(site.address())
    steps = [
        ([], label),
        (["]", "Delete"], [NEW_YORK, MONDAY]),
        (["]", "2"], [ZURICH | {"label": "day"}, NEW_YORK, MONDAY]),
        (["]", "Delete"] * 3, []),
    ]
    for count, (changes, expected) in enumerate(steps, len(known) + 1):
        expect(page.locator("mark.offered")).to_have_count(3)
        keys(page, *changes)
        id = press(page, "Enter", count)
        assert site.labels()[id] == expected


def test_a_click_takes_the_word_under_it_where_words_touch(tmp_path, serve, visit):
    site = opened(tmp_path, serve, [{"text": f"Oslo,{number}"} for number in range(6)])
    page = visit(site.address())
    shown(page)
    box = page.evaluate(_BOX, [3, 4])
    page.mouse.click(box["right"] - 2, box["y"] + box["height"] / 2)
    expect(page.locator(".selection")).to_have_text("Oslo")
    keys(page, "=", "1")
    id = press(page, "Enter", 1)
    assert site.labels() == {id: [span(0, 4, "city")]}
