"""Who may reach the labelling page, and what may run on it."""

import base64
import hashlib
import ipaddress
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.concurrency import run_in_threadpool

from alloop.store import links
from alloop.store.run import Store

MAX_REQUEST = 2**16  # bytes
EVERY_ADDRESS = ("0.0.0.0", "::")
_NO_TOKEN = "Open the whole address that alloop printed, with its token."
_NO_TOKEN_PAGE = f"""<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>alloop</title>
<h1>This address is not complete</h1>
<p>{_NO_TOKEN} It is in the terminal where <code>alloop label</code> runs, after “Open”.</p>
</html>"""


def content_policy(style: str, script: str) -> str:
    """A Content-Security-Policy that allows this style and this script, and no others."""
    rules = [
        f"style-src '{_hash(style)}'",
        f"script-src '{_hash(script)}'",
        "default-src 'none'",
        "img-src 'self' data:",
        "connect-src 'self'",
        "frame-ancestors 'none'",
        "base-uri 'none'",
    ]
    return "; ".join(rules)


def _hash(content: str) -> str:
    digest = hashlib.sha256(content.encode()).digest()
    return f"sha256-{base64.b64encode(digest).decode()}"


@dataclass
class Guard:
    """Middleware that every request passes. It leaves whose link was used in `request.state.annotator`."""

    store: Store
    token: str  # the owner's
    host: str
    policy: str

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await run_in_threadpool(self._refusal, request)  # it may wait for the store
        if response is None:
            response = await proceed(request)
        response.headers["Content-Security-Policy"] = self.policy
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cache-Control"] = "no-store"
        return response

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if not self._is_own_host(headers.get("host", "")):
            return refusal(403, "Unexpected Host.")
        own_origin = f"http://{headers.get('host')}"
        if headers.get("origin", own_origin) != own_origin:
            return refusal(403, "Requests from other sites are refused.")
        token = request.query_params.get("token", "")
        request.state.annotator = links.annotator_of(self.store, token)
        if request.state.annotator is None and not secrets.compare_digest(
            token.encode(), self.token.encode()
        ):
            if request.url.path.startswith("/api/"):
                return refusal(403, _NO_TOKEN)
            return HTMLResponse(_NO_TOKEN_PAGE, 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST:
            return refusal(413, f"A request must state its size, which is at most {MAX_REQUEST:,} bytes.")
        return None

    def _is_own_host(self, header: str) -> bool:
        """A name that is not ours could be another site's, pointed at this machine. An address cannot."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name in ("localhost", self.host.lower()):
                return True
            return ipaddress.ip_address(name).is_loopback or self.host in EVERY_ADDRESS
        except ValueError:
            return False


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
