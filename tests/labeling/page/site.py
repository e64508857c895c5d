"""A project's page, served from a thread, whose replies a test can delay or spoil."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
from fastapi.responses import JSONResponse

from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.training.trainer import Trainer
from alloop.labeling.web.app import make_app
from alloop.store import links

OWNERS_TOKEN = "the-owners-token"


def open_session(source, classes, task=None, context=None, **settings):
    """Nothing is trained until the first `initial` items are answered."""
    project = Project.read(source.parent / "run", str(source), classes, task=task)
    usual = {"model": "linear", "initial": 20, "query_size": 4, "holdout": 0.0}
    run = project.open_run(**usual | settings)
    run.ask()
    return Session(run, Trainer(run), context)


def wait_until(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)


class Site:
    def __init__(self, session, suggest=False):
        self.session = session
        self.store = session.store
        self.port = 0
        self.requests = []  # the path of each
        self._app = make_app(session, OWNERS_TOKEN, "127.0.0.1", suggest)
        self._slow = set()
        self._failing = {}
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(self._serve, interface="asgi3", log_level="error", lifespan="off", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._slow.clear()
        wait_until(lambda: self._server.started)
        self._server.should_exit = True
        self._thread.join()

    def token(self, annotator=None):
        return OWNERS_TOKEN if annotator is None else links.invite(self.store, annotator)

    def address(self, annotator=None):
        return f"http://127.0.0.1:{self.port}/?token={self.token(annotator)}"

    def post(self, route, annotator=None, **body):
        response = httpx.post(
            f"http://127.0.0.1:{self.port}/api/{route}?token={self.token(annotator)}",
            json=body,
            trust_env=False,
        )
        assert response.is_success, response.text

    def answer(self, id, label, annotator=None):
        self.post("answer", annotator, id=str(id), key=self.session.key(id), label=label)

    def labels(self):
        return {str(id): label for id, label in self.store.labels().items()}

    @contextmanager
    def slow(self, path):
        """Requests take effect, but their replies are held back."""
        self._slow.add(path)
        yield
        self._slow.discard(path)

    @contextmanager
    def failing(self, path, status):
        self._failing[path] = status
        yield
        del self._failing[path]

    async def _serve(self, scope, receive, send):
        path = scope["path"]
        self.requests.append(path)

        async def send_later(message):
            while path in self._slow:
                await asyncio.sleep(0.02)
            await send(message)

        status = self._failing.get(path)
        if status is None:
            await self._app(scope, receive, send_later)
        else:
            await JSONResponse({"error": "The store is busy."}, status)(scope, receive, send)
