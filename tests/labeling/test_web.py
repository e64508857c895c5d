"""The page in headless Chromium, and its server."""

import os
import re
import shutil
import signal
import time

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.trainer import Trainer
from alloop.labeling.web.app import make_app
from tests.labeling.messages import CLASSES, MARKUP, TOPICS, label_arguments, set_arguments, stored, topics_of
from tests.support import command_line, finish, start

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), None), args=flags
        )


@pytest.fixture
def serve(tmp_path):
    processes = []

    def started(arguments):
        log = tmp_path / f"server-{len(processes)}.log"
        log.touch()
        processes.append(start(command_line, [*arguments, "--web"], log))
        while not (found := re.search(r"Open (\S+)\n", log.read_text())):
            assert processes[-1].is_alive(), log.read_text()
            time.sleep(0.05)
        return processes[-1], found[1]

    yield started
    for process in processes:
        process.kill()


def shown(page):
    expect(page.locator("#heading")).to_contain_text("Item ")
    return re.search(r"Item (\S+)", page.inner_text("#heading"))[1]


def press(page, key, labelled):
    id = shown(page)
    page.keyboard.press(key)
    expect(page.locator("#heading")).not_to_contain_text(f"Item {id} ")
    expect(page.locator("#count")).to_contain_text(re.compile(f"^{labelled} of"))
    return id


def test_labelling_by_keyboard_through_a_reload_a_second_tab_and_a_kill(sheet, serve, browser):
    run = sheet.parent / "run"
    server, address = serve(label_arguments(sheet, "--port", 0, "--holdout", 0))
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(address)
    expect(page.locator("#item")).to_contain_text(MARKUP)
    expect(page.locator("#classes .name")).to_have_text(CLASSES)
    first = press(page, "1", 1)
    press(page, "u", 0)
    assert press(page, "2", 1) == first
    press(page, "s", 1)
    page.reload()
    other = browser.new_page()
    other.goto(address)
    second = press(other, "1", 2)
    other.close()
    expect(page.locator("#count")).to_contain_text("2 of")
    assert press(page, "2", 2) == second  # it stayed before its reader, and the stale answer is refused
    expect(page.locator("#message")).to_contain_text("already labelled")
    assert stored(run) == {first: CLASSES[1], second: CLASSES[0]}

    waiting = shown(page)
    server.kill()
    finish(server)
    page.keyboard.press("1")
    expect(page.locator("#message")).to_contain_text("Not saved")
    server, again = serve(label_arguments(sheet))
    expect(page.locator("#message")).to_contain_text(
        re.compile(f"Not saved: .* item {waiting}. Connected again")
    )
    assert again == address and press(page, "1", 3) == waiting

    shown(page)
    expect(page.locator("#suggestion")).to_be_hidden()
    page.check("#suggest")
    suggested = page.inner_text("#suggestion b")
    accepted = press(page, "Enter", 4)
    assert stored(run)[accepted] == suggested
    page.fill("#name", "<i>new</i>")
    page.keyboard.press("Enter")
    expect(page.locator("#classes .name").last).to_have_text("<i>new</i>")
    page.locator("#history button").last.click()
    expect(page.locator("#heading")).to_contain_text(f"Correcting item {first}")
    page.keyboard.press("3")
    expect(page.locator("#history b").first).to_have_text("<i>new</i>")
    page.keyboard.press("u")
    expect(page.locator("#history b").first).to_have_text(CLASSES[1])
    page.keyboard.press("u")  # the answer before the correction, not the corrected item again
    expect(page.locator("#count")).to_contain_text("3 of")
    assert accepted not in stored(run)
    assert (
        page.title() == "alloop" and not page.locator("main img, main i, #classes b").count() and not errors
    )

    os.kill(server.pid, signal.SIGINT)
    assert finish(server) == 0
    assert stored(run)[first] == CLASSES[1] and (run / "labelled.csv").exists()


def test_a_double_tap_or_a_typed_name_answers_one_item(sheet, serve, browser):
    classes = ["spam or junk", "Spam", "spam", "urgent", "6 stars", "other"]
    _, address = serve(label_arguments(sheet, "--port", 0, "--initial", 10, classes=classes))
    page = browser.new_page()
    page.add_init_script("window.now = 1000; performance.now = () => window.now")
    page.goto(address)
    first = press(page, "4", 1)
    page.keyboard.press("4")
    expect(page.locator("#message")).to_contain_text("double tap")
    page.evaluate("window.now += 1000")
    second = press(page, "4", 2)
    page.keyboard.type("spam")
    expect(page.locator("#classes .name")).to_have_text(["spam", "Spam", "spam or junk"])
    expect(page.locator("#classes kbd")).to_have_text(["3", "2", "1"])
    third = press(page, "Enter", 3)
    page.keyboard.type("6 stars")
    fourth = press(page, "Enter", 4)
    assert stored(sheet.parent / "run") == {
        first: "urgent",
        second: "urgent",
        third: "spam",
        fourth: "6 stars",
    }


def test_pictures_and_77_classes_on_a_narrow_screen(serve, browser, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(6):
        Image.new("RGB", (900, 300), (40 * number, 0, 0)).save(tmp_path / f"photos/{number}#&.jpg")
    classes = [f"a_rather_long_name_for_the_topic_number_{number}" for number in range(77)]
    _, address = serve(label_arguments(tmp_path / "photos", "--port", 0, classes=classes, model="cnn"))
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(address)
    expect(page.locator("#item img")).to_have_js_property("naturalWidth", 900)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.keyboard.type("topic 7")
    expect(page.locator("#classes button")).to_have_count(14)
    page.keyboard.press("ArrowDown")
    id = press(page, "Enter", 1)
    assert stored(tmp_path / "run") == {id: classes[17]}


def test_sets_are_toggled_confirmed_suggested_and_corrected(sets_sheet, serve, browser):
    run = sets_sheet.parent / "run"
    _, address = serve(set_arguments(sets_sheet, "--port", 0, "--holdout", 0, "--suggest"))
    page = browser.new_page()
    errors = []
    page.on("pageerror", errors.append)
    page.goto(address)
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
    assert stored(run) == {int(first): ["card", "pin"], int(second): [], int(fourth): ["fee"]}

    fixed = set(topics_of(page.inner_text("#suggestion b"))) ^ {"fee"} | {"pin"}
    page.keyboard.type("=2")
    if page.get_attribute("#classes button >> nth=2", "aria-pressed") == "false":
        page.keyboard.press("3")
    fifth = press(page, "Enter", 4)
    assert stored(run)[int(fifth)] == sorted(fixed)

    page.locator("#history button").last.click()
    expect(page.locator("#heading")).to_have_text(f"Correcting item {first}, now: card, pin")
    page.locator("#chosen button").first.click()
    page.keyboard.press("Enter")
    expect(page.locator("#heading")).not_to_contain_text("Correcting")
    assert stored(run)[int(first)] == ["pin"] and not errors


def test_a_set_among_many_classes_on_a_narrow_screen(sets_sheet, serve, browser):
    classes = [*TOPICS, *(f"<i>a_rather_long_name_for_the_topic_number-{number}" for number in range(20))]
    _, address = serve(set_arguments(sets_sheet, "--port", 0, classes=classes))
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(address)
    shown(page)
    page.keyboard.type("number-12\nfee\n")
    expect(page.locator("#chosen button")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360 and not page.locator("main i").count()
    first = press(page, "Enter", 1)
    page.keyboard.press("-")
    second = press(page, "Enter", 2)
    assert stored(sets_sheet.parent / "run") == {int(first): ["fee", classes[15]], int(second): []}


@pytest.fixture
def client(sheet):
    project = Project.read(sheet.parent / "run", str(sheet), CLASSES)
    run = project.open_run(model="linear", initial=4, holdout=0.5)
    run.ask()
    session = Session(run, Trainer(run))
    with TestClient(make_app(session, "secret", "127.0.0.1", False), "http://127.0.0.1:8765") as client:
        client.params, client.session = httpx.QueryParams(token="secret"), session
        yield client
    session.close()


def answer(client, label=CLASSES[0], id=None, **more):
    id = id or client.get("/api/state").json()["item"]["id"]
    return id, client.post("/api/answer", json={"id": id, "label": label, **more})


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"params": {"token": ""}}, 403),
        ({"params": {"token": "é"}}, 403),
        ({"headers": {"host": "rebound.invalid:8765"}}, 403),
        ({"headers": {"origin": "http://127.0.0.1:9999"}}, 403),
        ({"headers": {"origin": "null"}}, 403),
        ({"json": {"id": "x" * 70_000, "label": None}}, 413),
        ({"json": {"id": "nobody", "label": CLASSES[0]}}, 400),
        ({"json": []}, 422),
    ],
)
def test_refused_requests_store_nothing(request_options, status, client):
    body = {"id": client.get("/api/state").json()["item"]["id"], "label": CLASSES[0]}
    assert client.post("/api/answer", **{"json": body} | request_options).status_code == status
    assert not client.session.store.answers()


@pytest.mark.parametrize("label", [[], CLASSES[:1]])
def test_a_list_is_refused_where_a_label_is_one_class(label, client):
    assert answer(client, label)[1].status_code == 400 and not client.session.store.answers()


def test_nothing_but_the_pools_items_is_served(client):
    for path in ("/docs", "/openapi.json", "/run.sqlite", "/static/page.js"):
        assert client.get(path).status_code == 404
    assert client.get("/api/picture", params={"id": "../messages.csv"}).status_code == 400
    assert client.get("/", params={"token": "wrong"}).status_code == 403


def test_a_stale_tab_cannot_overwrite_but_a_correction_can_and_undo_goes_back(client):
    id, _ = answer(client)
    assert answer(client, id=id)[1].status_code == 204
    assert answer(client, CLASSES[1], id)[1].status_code == 409
    assert answer(client, CLASSES[1], id, correcting=True)[1].status_code == 204
    client.post("/api/undo", json={"id": id})
    assert client.session.store.labels() == {id: CLASSES[0]}


def test_an_answer_names_the_content_that_was_shown(client):
    item = client.get("/api/state").json()["item"]
    for id in (item["id"], "gone"):
        assert answer(client, id=id, key="k0123456789")[1].status_code == 409
    assert not client.session.store.answers()
    assert answer(client, key=item["key"])[1].status_code == 204


def test_undo_takes_back_only_the_answer_that_it_names(client):
    def undo(response):
        body = {"id": id, "annotation": int(response.headers["Alloop-Annotation"])}
        return client.post("/api/undo", json=body).status_code

    id, mine = answer(client)
    assert "Alloop-Annotation" not in answer(client, id=id)[1].headers
    _, theirs = answer(client, CLASSES[1], id, correcting=True)
    assert undo(mine) == 409 and client.session.store.labels() == {id: CLASSES[1]}
    assert undo(theirs) == undo(mine) == 204 and not client.session.store.labels()


def test_without_its_token_the_page_says_so_in_words(client):
    response = client.get("/", params={"token": ""})
    assert response.headers["content-type"].startswith("text/html") and "whole address" in response.text
