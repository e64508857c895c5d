"""The system's Firefox, driven by WebDriver BiDi. It can reach nothing but loopback.

Playwright needs a build of its own, or BiDi commands that Firefox ESR 140 lacks.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.labeling.page.site import wait_until

PATH = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue007"
DOWN = "\ue015"
ESCAPE = "\ue00c"

_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,  # no names over HTTPS either
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def start_firefox(profile):
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    log = profile / "output.log"
    command = [PATH, "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    environment = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        wait_until(lambda: "BiDi listening" in log.read_text() or process.poll() is not None, 120)
        found = re.search(r"BiDi listening on (\S+)", log.read_text())
        assert found, log.read_text()
        with connect(f"{found[1]}/session", proxy=None, open_timeout=120, ping_interval=None) as connection:
            yield Firefox(connection)
    finally:
        process.terminate()
        process.wait()


class Firefox:
    def __init__(self, connection):
        self.errors = []  # thrown by the pages' scripts
        self._connection = connection
        self._numbers = itertools.count()
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])

    def send(self, method, **parameters):
        number = next(self._numbers)
        self._connection.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._connection.recv(120))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def visit(self, address):
        """In a window of its own, so that it stays visible."""
        window = Window(self, self.send("browsingContext.create", type="window")["context"])
        window.goto(address)
        return window


class Window:
    def __init__(self, firefox, context):
        self._firefox = firefox
        self.context = context

    def goto(self, address):
        self._firefox.send("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def reload(self):
        self._firefox.send("browsingContext.reload", context=self.context, wait="complete")

    def evaluate(self, expression):
        target = {"context": self.context}
        reply = self._firefox.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)})?.textContent ?? ''")

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector), 60)

    def type(self, keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self._firefox.send("input.performActions", context=self.context, actions=[keyboard])
