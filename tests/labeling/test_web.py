"""The page's server: its guard, its files, and the routes of the labelling screen."""

import re

import httpx
import pytest
from fastapi.testclient import TestClient

from alloop.errors import StoreError
from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.training.trainer import Trainer
from alloop.labeling.web.app import make_app
from alloop.labeling.web.guard import MAX_REQUEST
from alloop.store import links
from tests.labeling.messages import CLASSES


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
        ({"json": {"id": "x" * MAX_REQUEST, "label": None}}, 413),
        ({"json": {"id": "nobody", "label": CLASSES[0]}}, 400),
        ({"json": []}, 422),
    ],
)
def test_refused_requests_store_nothing(request_options, status, client):
    body = {"id": client.get("/api/state").json()["item"]["id"], "label": CLASSES[0]}
    response = client.post("/api/answer", **{"json": body} | request_options)
    assert response.status_code == status and response.json()["error"].endswith(".")
    assert not client.session.store.answers()


@pytest.mark.parametrize("label", [[], CLASSES[:1]])
def test_a_list_is_refused_where_a_label_is_one_class(label, client):
    assert answer(client, label)[1].status_code == 400 and not client.session.store.answers()


def test_nothing_but_the_pools_items_is_served(client):
    for path in (
        "/docs",
        "/openapi.json",
        "/run.sqlite",
        "/static/secret/app.py",
        "/static/secret/..%2Fapp.py",
    ):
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


def files_of(client, token):
    """The address of everything that the page loads, and of all that that imports."""
    page = client.get("/", params={"token": token}).text
    found = re.findall(r'"(/static/[^"]+)"', page)
    for path in found:
        response = client.get(path, params={"token": ""})
        assert response.status_code == 200, path
        imports = (path.rpartition("/")[0] + name for name in re.findall(r'from "\.(/.+)"', response.text))
        found.extend(other for other in imports if other not in found)
    return found


def test_without_a_valid_link_nothing_is_served_but_a_page_that_says_what_to_do(client):
    token = links.invite(client.session.store, "a")
    files = files_of(client, token)
    assert f"/static/{token}/outbox.js" in files and "secret" not in str(files)
    links.revoke(client.session.store, "a")
    for path in ("/", "/static/main.js", "/static//main.js", *files):
        for given in ("", token):
            response = client.get(path, params={"token": given})
            assert response.status_code == 403 and response.headers["content-type"].startswith("text/html")
            assert "ask the project's owner" in response.text and "terminal" in response.text


def test_the_page_runs_only_its_own_files_and_parses_no_text_as_html(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy and "unsafe" not in policy
    for path in files_of(client, "secret"):
        assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write", client.get(path).text)


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000"])
def test_a_tunnels_own_port_is_accepted(host, client):
    response = client.post("/api/leave", headers={"host": host, "origin": f"http://{host}"})
    assert response.status_code == 204


def test_a_link_that_cannot_be_checked_just_now_is_not_called_revoked(client, monkeypatch):
    def busy(store):
        raise StoreError("The store is locked.")

    token = links.invite(client.session.store, "a")
    monkeypatch.setattr(links, "tokens", busy)
    assert client.get("/api/state", params={"token": token}).status_code == 503
