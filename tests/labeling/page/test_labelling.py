"""One person at the labelling screen."""

import pandas as pd
from PIL import Image
from playwright.sync_api import expect

from alloop.errors import ModelError
from alloop.labeling.training.trainer import Trainer
from tests.labeling.messages import CLASSES, MARKUP, TOPICS, topics_of
from tests.labeling.page.site import open_session, wait_until
from tests.labeling.page.steps import fits, poll, press, shown


def test_answers_are_given_undone_suggested_and_corrected_by_keyboard(sheet, serve, visit):
    site = serve(open_session(sheet, CLASSES, initial=4))
    page = visit(site.address())
    expect(page.locator("#item")).to_contain_text(MARKUP)
    expect(page.locator("#classes .name")).to_have_text(CLASSES)
    first = press(page, "1", 1)
    press(page, "u", 0)
    assert press(page, "2", 1) == first
    press(page, "s", 1)
    second = press(page, "1", 2)
    third = press(page, "2", 3)

    shown(page)
    expect(page.locator("#suggestion")).to_be_hidden()
    page.check("#suggest")
    suggested = page.inner_text("#suggestion b")
    accepted = press(page, "Enter", 4)
    assert site.labels()[accepted] == suggested

    page.locator("#history button").last.click()
    expect(page.locator("#heading")).to_have_text(f"Correcting item {first}, now: {CLASSES[1]}")
    page.fill("#name", "<i>new</i>")
    page.keyboard.press("Enter")
    expect(page.locator("#classes .name").last).to_have_text("<i>new</i>")
    assert press(page, "3", 4) == first, "adding a class must not cancel the correction"
    assert site.labels()[first] == "<i>new</i>"

    page.reload()
    shown(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#history b").first).to_have_text(CLASSES[1])
    press(page, "u", 3)  # the answer before the correction, not the corrected item again
    assert site.labels() == {first: CLASSES[1], second: CLASSES[0], third: CLASSES[1]}
    assert page.title() == "Label · messages.csv · alloop"
    assert not page.locator("main img, main i, #classes b").count()


def test_a_double_tap_answers_one_item_even_after_a_slow_reply(site, visit):
    page = visit(site.address())
    page.evaluate("window.pace = 0")
    first = press(page, "1", 1)
    page.keyboard.press("1")
    expect(page.locator("#message")).to_contain_text("double tap")
    page.locator("#classes button").last.dispatch_event("click", {"detail": 2})

    page.evaluate("window.now += 1000")
    second = shown(page)
    with site.slow("/api/answer"):
        page.keyboard.type("12s")
        page.evaluate("window.now += 5000")
    expect(page.locator("#count")).to_contain_text("2 of")
    assert shown(page) != second
    page.keyboard.press("1")
    expect(page.locator("#message")).to_contain_text("double tap")
    assert site.labels() == {first: CLASSES[0], second: CLASSES[0]} and len(site.store.answers()) == 2


def test_typed_names_rank_exactly_and_survive_a_slow_reply(sheet, serve, visit):
    site = serve(
        open_session(sheet, ["spam or junk", "Spam", "spam", "urgent", "6 stars", "no_spam_or", "spam_or"])
    )
    page = visit(site.address())
    first = shown(page)
    with site.slow("/api/answer"):
        page.keyboard.type("4spam\n")
        wait_until(site.labels)
        expect(page.locator("#message")).to_have_text("Saving…")
    expect(page.locator("#message")).to_have_text("Saved: urgent")
    shown(page)
    expect(page.locator("#search")).to_have_value("spam")
    expect(page.locator("#classes .name")).to_have_text(
        ["spam", "Spam", "spam or junk", "spam_or", "no_spam_or"]
    )
    expect(page.locator("#classes kbd")).to_have_text(["3", "2", "1", "7"])  # 6 begins a name
    second = press(page, "Enter", 2)
    page.keyboard.type("spam or")
    expect(page.locator("#classes .selected .name")).to_have_text("spam_or")
    page.keyboard.press("Escape")
    page.keyboard.type("6 stars")
    third = press(page, "Enter", 3)
    assert site.labels() == {first: "urgent", second: "spam", third: "6 stars"}


def test_an_eleventh_class_leaves_the_digits_as_they_were(sheet, serve, visit):
    classes = [f"class {letter}" for letter in "abcdefghij"]
    site = serve(open_session(sheet, classes))
    page = visit(site.address())
    shown(page)
    page.fill("#name", "a lost or stolen card")
    page.keyboard.press("Enter")
    expect(page.locator("#classes .name")).to_have_count(11)
    expect(page.locator("#classes kbd")).to_have_text(list("1234567890"))
    first = press(page, "0", 1)
    page.keyboard.type("stolen")  # among many classes, s is no skip
    second = press(page, "Enter", 2)
    assert site.labels() == {first: "class j", second: "a lost or stolen card"}


def test_a_long_item_scrolls_by_keyboard_and_the_next_starts_at_its_top(tmp_path, serve, visit):
    texts = [f"שלום עולם {row}!\n" + "A long line of words.\n" * 80 for row in range(30)]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "long.csv", index=False)
    site = serve(open_session(tmp_path / "long.csv", CLASSES))
    page = visit(site.address())
    item = page.locator("#item")
    shown(page)
    expect(item.locator(".text")).to_have_css("direction", "rtl")
    page.keyboard.press("PageDown")
    scrolled = item.evaluate("node => node.scrollTop")
    site.answer(next(asked.id for asked in reversed(site.session.work.waiting())), CLASSES[0], "a")
    poll(page)
    expect(page.locator("#count")).to_contain_text("1 of")
    assert item.evaluate("node => node.scrollTop") == scrolled > 0
    press(page, "1", 2)
    expect(item).to_have_js_property("scrollTop", 0)

    page.set_viewport_size({"width": 360, "height": 740})  # there the whole page scrolls
    page.locator("#classes button").first.click()
    expect(page.locator("#count")).to_contain_text("3 of")
    shown(page)
    expect(page.locator("#heading")).to_be_in_viewport()


def test_a_transparent_picture_shows_and_zooms_among_77_classes_on_a_narrow_screen(serve, visit, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(4):
        picture = Image.new("RGBA", (1800, 600), (0, 0, 0, 0))
        picture.paste((0, 0, 40 * number, 255), (0, 0, 900, 600))
        picture.save(tmp_path / f"photos/{number}#&.png")
    classes = [f"a_rather_long_name_for_the_topic_number_{number}" for number in range(77)]
    site = serve(open_session(tmp_path / "photos", classes, model="cnn", initial=4))
    page = visit(site.address(), width=360)
    picture = page.locator("#item img.loaded")
    picture.screenshot(path=tmp_path / "shown.png")
    seen = Image.open(tmp_path / "shown.png").convert("RGB")
    assert seen.getpixel((20, 20))[:2] == (0, 0)
    assert {seen.getpixel((seen.width - x, 25)) for x in range(5, 45)} == {(143,) * 3, (176,) * 3}
    assert fits(page)

    page.keyboard.press("+")
    zoomed = page.locator("#zoom img")
    expect(zoomed).to_have_js_property("naturalWidth", 1800)
    expect(page.locator("dialog [role=status]")).to_have_text("19%")
    page.keyboard.type("+++1")
    assert zoomed.bounding_box()["width"] > 3 * 360
    middle = page.locator("#zoom").evaluate("node => node.scrollLeft")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#zoom")).not_to_have_js_property("scrollLeft", middle)
    page.keyboard.press("Escape")
    assert not site.store.answers(), "the dialog's keys must not answer or skip"

    page.keyboard.type("topic 7")
    expect(page.locator("#classes button")).to_have_count(14)
    page.keyboard.press("ArrowDown")
    id = press(page, "Enter", 1)
    assert site.labels() == {id: classes[17]}


def test_sets_are_toggled_confirmed_suggested_and_corrected(sets_sheet, serve, visit):
    site = serve(open_session(sets_sheet, TOPICS, task="multilabel", initial=4), suggest=True)
    page = visit(site.address())
    shown(page)
    page.keyboard.type("322")
    page.locator("#classes button").first.click()
    expect(page.locator("#chosen button")).to_have_text(["card ×", "pin ×"])
    expect(page.locator("#classes [aria-pressed=true] .name")).to_have_text(["card", "pin"])
    first = press(page, "Enter", 1)

    for keys in ("", "11", "--"):
        page.keyboard.type(keys)
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_contain_text("Nothing is chosen")
        expect(page.locator("#save")).to_be_disabled()
    page.keyboard.down("Enter")
    page.click("#none")
    page.keyboard.down("Enter")  # still held
    page.keyboard.up("Enter")
    expect(page.locator("#message")).to_contain_text("Nothing is chosen")
    second = press(page, "Enter", 2)
    page.keyboard.press("1")
    press(page, "s", 2)
    expect(page.locator("#save")).to_be_disabled()
    expect(page.locator("#history b")).to_have_text(["skipped", "none of these", "card, pin"])
    fourth = shown(page)
    page.keyboard.press("2")
    page.dblclick("#save")
    expect(page.locator("#suggestion")).to_be_visible()
    assert site.labels() == {first: ["card", "pin"], second: [], fourth: ["fee"]}

    fixed = set(topics_of(page.inner_text("#suggestion b"))) ^ {"fee"}
    page.keyboard.type("=2")
    if not fixed:
        page.keyboard.press("-")
    fifth = press(page, "Enter", 4)
    assert site.labels()[fifth] == sorted(fixed)

    page.locator("#history button").last.click()
    expect(page.locator("#heading")).to_have_text(f"Correcting item {first}, now: card, pin")
    page.locator("#chosen button").first.click()
    press(page, "Enter", 4)
    assert site.labels()[first] == ["pin"]


def test_a_set_among_many_classes_on_a_narrow_screen(sets_sheet, serve, visit):
    classes = [*TOPICS, *(f"<i>a_rather_long_name_for_the_topic_number-{number}" for number in range(20))]
    site = serve(open_session(sets_sheet, classes, task="multilabel"))
    page = visit(site.address(), width=360)
    shown(page)
    page.keyboard.type("number-12\nfee\n")
    expect(page.locator("#chosen button")).to_have_count(2)
    assert fits(page) and not page.locator("main i").count()
    first = press(page, "Enter", 1)
    page.keyboard.press("-")
    second = press(page, "Enter", 2)
    assert site.labels() == {first: ["fee", classes[15]], second: []}


def test_labelling_goes_on_while_training_runs_or_fails(site, visit, monkeypatch):
    monkeypatch.setattr(Trainer, "is_training", True)
    page = visit(site.address())
    expect(page.locator("#training")).to_contain_text("The model is training")
    press(page, "1", 1)
    monkeypatch.setattr(Trainer, "is_training", False)
    site.session.trainer.failure = ModelError("The training process died.")
    press(page, "2", 2)
    expect(page.locator("#failure")).to_contain_text("The training process died.")
    expect(page.locator("#training")).to_be_empty()
    site.session.trainer.failure = None
    press(page, "1", 3)
    expect(page.locator("#failure")).to_be_empty()
