"""The page's routes, called as its owner and its annotators."""

import pandas as pd
from fastapi.testclient import TestClient

from alloop.labeling import context as contexts
from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.training.trainer import Trainer
from alloop.labeling.web.app import make_app
from alloop.store import links


class Site:
    def __init__(self, data, classes, task=None, inputs=None, context=(), **settings):
        project = Project.read(data.parent / "run", str(data), classes, task=task, inputs=inputs)
        usual = {"model": "linear", "strategy": "margin", "initial": 4, "query_size": 4, "holdout": 0}
        if task == "multilabel":
            usual["strategy"] = "random"
        self.run = project.open_run(**usual | settings)
        self.run.ask()
        contexts.remember(self.run.store, contexts.checked(project.reading, context))
        self.serve(Session(self.run, Trainer(self.run), contexts.read(self.run.store, project.reading)))

    @classmethod
    def of_table(cls, folder, columns, classes, **options):
        pd.DataFrame(columns).to_csv(folder / "data.csv", index=False)
        return cls(folder / "data.csv", classes, **options)

    def serve(self, session):
        self.session = session
        self.store = session.store
        self.client = TestClient(make_app(session, "secret", "127.0.0.1", False), "http://127.0.0.1:8765")
        self.owner = Visitor(self, "secret")
        self._visitors = {}

    def visitor(self, name):
        if name not in self._visitors:
            self._visitors[name] = Visitor(self, links.invite(self.store, name))
        return self._visitors[name]

    def named(self, id, **more):
        """A row by its number, as a request names it."""
        return {"id": str(id), "key": self.session.key(int(id)), **more}

    def like(self, id):
        return {"like": id, "key": self.session.key(id)}

    def unasked(self):
        return [id for id in self.session.dataset.ids if id not in self.store.asked()]


class Visitor:
    def __init__(self, site, token):
        self._site = site
        self._token = token

    def _send(self, route, body, parameters):
        method = "GET" if body is None else "POST"
        parameters = {"token": self._token, **parameters}
        return self._site.client.request(method, f"/api/{route}", json=body, params=parameters)

    def get(self, route, **parameters):
        return self.post(route, None, **parameters)

    def post(self, route, body, **parameters):
        reply = self._send(route, body, parameters)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def refused(self, route, body=None, status=400, **parameters):
        reply = self._send(route, body, parameters)
        assert reply.status_code == status, reply.text
        return reply.json()["error"]

    def answer(self, id, label, **more):
        self.post("answer", self._site.named(id, label=label, **more))

    def answer_next(self, label):
        id = self.get("state")["item"]["id"]
        self.answer(id, label)
        return int(id)

    def offer(self, id):
        return self.post("bulk/offer", self._site.named(id))
