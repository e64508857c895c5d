"""The main screen's routes, without a browser."""

import io
from dataclasses import replace

import httpx
import pytest
from fastapi.testclient import TestClient
from PIL import Image, PngImagePlugin

from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.training.trainer import Trainer
from alloop.labeling.web import server
from alloop.labeling.web.app import make_app
from alloop.store import links
from tests.labeling.messages import CLASSES


def open_session(source, **settings):
    project = Project.read(source.parent / "my run", str(source), CLASSES)
    run = project.open_run(**{"model": "linear", "initial": 4, "query_size": 4} | settings)
    return Session(run, Trainer(run))


def client_of(session):
    client = TestClient(make_app(session, "secret", "127.0.0.1", False), "http://127.0.0.1:8765")
    client.params = httpx.QueryParams(token="secret")
    return client


def get(client, route, **params):
    return client.get(f"/api/{route}", params={"token": "secret", **params})


def test_the_state_names_the_data_and_marks_changes_of_guidelines_and_classes(sheet):
    session = open_session(sheet)
    client = client_of(session)
    states = [get(client, "state").json()]
    client.post("/api/answer", json={"id": states[0]["item"]["id"], "label": CLASSES[0]})
    assert get(client, "state").json()["revision"] == states[0]["revision"]
    session.store.put("guidelines", "Read it all.")
    states.append(get(client, "state").json())
    session.add_class("new")
    states.append(get(client, "state").json())
    assert len({state["revision"] for state in states}) == 3
    assert states[0]["name"] == "messages.csv" and states[0]["training"] is False


def test_with_its_key_any_row_is_shown(sheet):
    session = open_session(sheet)
    client = client_of(session)
    assert get(client, "item", id="007").status_code == 400
    assert get(client, "item", id="007", key=session.key("007")).json()["id"] == "007"
    assert get(client, "item", id="007", key=session.key("008")).status_code == 409


def test_pictures_keep_their_transparency_and_nothing_but_pixels(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    note = PngImagePlugin.PngInfo()
    note.add_text("Comment", "private")
    logo = Image.new("RGBA", (5000, 500), (255, 255, 255, 0))
    logo.paste("white", (0, 0, 2500, 500))
    logo.save(folder / "large.png", pnginfo=note)
    logo.resize((40, 4), Image.Resampling.NEAREST).quantize(2).save(folder / "small.png", pnginfo=note)
    Image.new("RGB", (2000, 300), "red").save(folder / "photo.jpg", comment="private")
    session = open_session(folder, model="cnn")
    client = client_of(session)

    def fetched(id, **more):
        content = get(client, "picture", id=id, key=session.key(id), **more).content
        assert b"private" not in content
        return Image.open(io.BytesIO(content))

    for image, width in [
        (fetched("large.png"), 1200),
        (fetched("large.png", full=1), 4096),
        (fetched("small.png", full=1), 40),
    ]:
        assert image.width == width
        assert [image.getpixel((x, 1))[3] for x in (1, width - 1)] == [255, 0]
    assert [fetched("photo.jpg", full=full).width for full in (0, 1)] == [1200, 2000]


def test_serving_says_each_link_that_works(sheet):
    session = open_session(sheet)
    token = links.invite(session.store, "a")
    links.invite(session.store, "b")
    links.revoke(session.store, "b")

    def stop(said):
        raise SystemExit(said)

    with pytest.raises(SystemExit) as stopped:
        server.serve(session, "127.0.0.1", 0, False, stop)
    web = session.store.get("web")
    address = f"http://{web['host']}:{web['port']}/?token="
    owners, annotators, advice = stopped.value.code.splitlines()
    assert (owners, annotators) == (address + web["token"], f"  a: {address}{token}")
    assert advice.endswith(f"alloop team '{sheet.parent / 'my run'}' --invite NAME")


def answer_next(client):
    item = get(client, "state").json()["item"]
    client.post("/api/answer", json={"id": item["id"], "label": CLASSES[0]}).raise_for_status()
    return item["id"]


def test_an_answer_and_the_next_item_take_one_commit(sheet):
    session = open_session(sheet)
    client = client_of(session)
    first = answer_next(client)

    def commits():
        return int.from_bytes(session.store.path.read_bytes()[24:28])  # SQLite's count of changes

    before = commits()
    assert answer_next(client) != first and get(client, "state").json()["item"]
    assert commits() == before + 1


def test_a_correction_leases_nothing(sheet):
    session = open_session(sheet)
    client = client_of(session)
    id = answer_next(client)
    client.post("/api/leave")
    client.post("/api/answer", json={"id": id, "label": CLASSES[1], "correcting": True}).raise_for_status()
    assert not session.desk.outstanding()


def test_the_figures_follow_corrections_and_a_long_curve_is_thinned(sheet):
    session = open_session(sheet, holdout=0.5, initial=12)
    client = client_of(session)
    store = session.store
    ids = [answer_next(client) for _ in range(12)]
    assert len(get(client, "state").json()["curve"]) == 1
    held_out = next(id for id in ids if store.asked()[id].holdout)
    client.post("/api/answer", json={"id": held_out, "label": CLASSES[1], "correcting": True})
    assert "1 held-out answer has changed" in get(client, "state").json()["accuracy"]
    client.post("/api/undo", json={"id": held_out})
    assert "have changed" not in get(client, "state").json()["accuracy"]

    first = store.latest_round()

    def curve_after(*rounds):
        with store.transaction():
            for number, changes in rounds:
                store.add_round(replace(first, number=number, metrics=first.metrics | changes))
        return [point[0] for point in session.progress()["curve"]]

    assert curve_after((0, {"labels": 13}), (1, {"labels": 20})) == [13, 20]
    assert curve_after((1, {"holdout_labels": 0})) == []
    labels = curve_after(*((number, {"labels": 10 * number}) for number in range(2, 1000)))
    assert labels == sorted(labels) and (labels[0], labels[-1]) == (13, 9990) and 90 < len(labels) <= 101
