"""Runs the manual's shell commands, and stands in for the person who uses them."""

import asyncio
import gc
import json
import re
import subprocess
import tempfile
from pathlib import Path

import httpx
import uvicorn

from tests.docs import inputs

_KEYS = "1 2 q"
_ANSWERS = 3


class Shell:
    """`alloop` runs in this process, which saves importing torch for each command."""

    def __init__(self, cli, monkeypatch, capsys):
        self._cli = cli
        self._monkeypatch = monkeypatch
        self._capsys = capsys

    def run(self, words, directives):
        if words[0] != "alloop":
            subprocess.run(words, check=True, timeout=60)
            return
        if words[1] == "import":
            inputs.fill_in(Path(words[3]))
        with self._monkeypatch.context() as patch, tempfile.TemporaryFile("w+") as keys:
            keys.write(directives.get("keys", _KEYS).replace(" ", "").replace("<Enter>", "\n"))
            keys.seek(0)
            patch.setattr("sys.stdin", keys)
            patch.setattr(uvicorn.Server, "main_loop", self._visit(int(directives.get("answers", _ANSWERS))))
            status, output = self._cli(*words[1:])
        gc.unfreeze()  # the page's server freezes it
        print(output)
        assert status == 0, f"{' '.join(words)}\n{output}"

    def _visit(self, count):
        """Takes the place of the server's wait for Ctrl-C: it listens until the visit is over."""

        async def main_loop(server):
            printed = self._capsys.readouterr().out
            link = re.search(r"http://127\.0\.0\.1:\d+\S*", printed)[0]
            await asyncio.to_thread(_label_on_the_page, httpx.URL(link), count)

        return main_loop


def _label_on_the_page(link, count):
    query = {"token": link.params["token"], "tab": "1"}
    with httpx.Client(
        base_url=link.copy_with(query=None), params=query, trust_env=False, timeout=60
    ) as client:
        assert "<title>" in client.get("/").raise_for_status().text
        for _ in range(count):
            state = client.get("/api/state").raise_for_status().json()
            item = state["item"]
            if item is None:  # finished, or the model is still choosing
                return
            classes = [name for name, *_ in state["classes"]]
            if state["spans"]:
                label = inputs.cities_in(item["fields"][0][1])
            else:
                label = inputs.answer(item["id"], json.dumps(item), classes)
            body = {"id": item["id"], "key": item["key"], "label": label}
            client.post("/api/answer", json=body).raise_for_status()
