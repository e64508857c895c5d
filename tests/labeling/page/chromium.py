"""The system's Chromium, which can reach nothing but loopback."""

import shutil

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def start_chromium(playwright):
    """Without one on the PATH, Playwright's own."""
    paths = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return playwright.chromium.launch(executable_path=next(filter(None, paths), None), args=_FLAGS)
