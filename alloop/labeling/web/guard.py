"""Who may reach the labelling page, and what may run on it."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from alloop.errors import StoreError
from alloop.labeling.web.address import EVERY_ADDRESS
from alloop.store import links
from alloop.store.run import Store

MAX_REQUEST = 2**18  # bytes; the longest guidelines fit, however their characters are escaped
# The page's files are at /static/TOKEN/NAME, since a module's imports keep its folder but not its query.
FILES = "/static/"

_POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self' data:",
        "connect-src 'self'",
        "frame-ancestors 'none'",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",  # so no text can be parsed as HTML
        "trusted-types 'none'",
    ]
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_FOR_AN_ANNOTATOR = "If you were invited to label, ask the project's owner for a new link."
_FOR_THE_OWNER = "If you are the owner, open the whole address that alloop printed in its terminal."
_BAD_LINK_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>alloop</title>
<link rel="icon" href="data:,">
<main>
<h1>This link does not work</h1>
<p>It is incomplete, revoked, or for another project.</p>
<p>{_FOR_AN_ANNOTATOR}</p>
<p>{_FOR_THE_OWNER}</p>
</main>
</html>"""


@dataclass
class Guard:
    """Middleware that every request passes. It leaves the link's `token` and `annotator` in `request.state`."""

    app: ASGIApp
    store: Store
    token: str  # the owner's
    host: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        try:
            response = await run_in_threadpool(self._refusal, Request(scope))  # it may wait for the store
        except StoreError:  # its message names a path, and nobody knows yet who is asking
            response = refusal(503, "The project's store cannot be read just now. Try again.")
        await (response or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if not self._is_own_host(headers.get("host", "")):
            return refusal(403, "Unexpected Host.")
        # Compared with the Host, not with the server's port, which a tunnel's own end need not share.
        own_origin = f"http://{headers.get('host')}"
        if headers.get("origin", own_origin) != own_origin:
            return refusal(403, "Requests from other sites are refused.")
        if not self._admit(request):
            if request.url.path.startswith("/api/"):
                return refusal(403, f"{_FOR_AN_ANNOTATOR} {_FOR_THE_OWNER}")
            return HTMLResponse(_BAD_LINK_PAGE, 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST:
            return refusal(413, f"A request must state its size, which is at most {MAX_REQUEST:,} bytes.")
        return None

    def _admit(self, request: Request) -> bool:
        token = _token_of(request)
        request.state.token = token
        request.state.annotator = None
        if secrets.compare_digest(token.encode(), self.token.encode()):
            return True
        request.state.annotator = links.annotator_of(self.store, token)
        return request.state.annotator is not None

    def _is_own_host(self, header: str) -> bool:
        """A name that is not ours could be another site's, pointed at this machine. An address cannot."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            if name in ("localhost", self.host.lower()):
                return True
            return ipaddress.ip_address(name).is_loopback or self.host in EVERY_ADDRESS
        except ValueError:
            return False


def _token_of(request: Request) -> str:
    path = request.url.path
    if path.startswith(FILES):
        return path.removeprefix(FILES).partition("/")[0]
    return request.query_params.get("token", "")


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
