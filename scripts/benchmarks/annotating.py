"""What the benchmarks of the labelling page's server share: its command, and a client that acts as the page."""

import http.client
import json
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from alloop.store import links
from alloop.store.run import Store

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def invite(directory: Path, count: int) -> dict[str, str]:
    """Tokens by name."""
    store = Store.existing(directory)
    names = [f"annotator-{number}" for number in range(1, count + 1)]
    tokens = {name: links.invite(store, name) for name in names}
    store.close()
    return tokens


class Tab:
    """One connection. A request that gets no reply raises ConnectionError, and the next connects again."""

    def __init__(self, port: int, token: str) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
        self._query = urlencode({"token": token, "tab": "1"})

    def state(self) -> dict[str, Any]:
        _, content = self._request("GET", f"/api/state?history=20&{self._query}", None)
        return json.loads(content)

    def answer(self, item: dict[str, Any], label: str, again: bool = False) -> int | None:
        """The number of the annotation that the server acknowledged."""
        body = json.dumps({"id": item["id"], "key": item["key"], "label": label, "again": again})
        response, _ = self._request("POST", f"/api/answer?{self._query}", body.encode())
        number = response.getheader("Alloop-Annotation")
        return None if number is None else int(number)

    def _request(self, method: str, path: str, body: bytes | None) -> tuple[http.client.HTTPResponse, bytes]:
        try:
            self._connection.request(method, path, body, {"Content-Type": "application/json"})
            response = self._connection.getresponse()
            content = response.read()
        except (ConnectionError, http.client.HTTPException) as error:
            self._connection.close()
            raise ConnectionError from error
        if response.status >= 300:
            raise RuntimeError(f"{path.partition('?')[0]} gave {response.status}: {content.decode()}")
        return response, content
