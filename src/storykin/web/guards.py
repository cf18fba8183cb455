"""What keeps other sites, open in the same browser, away from the library."""

import json

from fastapi import FastAPI
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Room for two long novels.
MAX_REQUEST_BYTES = 4_000_000

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The map's file has a policy of its own, which must allow plotly's eval. So it runs with no origin.
MAP_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads; frame-ancestors 'self'"}


def guard(app: FastAPI) -> None:
    """The last to be added is the first to see a request."""
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    app.add_middleware(_SameOrigin)
    # Another site can point its own name at 127.0.0.1, but its requests still bear that name.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost", "[::1]"])


def refusal(status: int, message: str) -> Response:
    return Response(json.dumps({"detail": message}), status, media_type="application/json")


class _SameOrigin:
    """Refuses requests that another site's page makes, and tells the browser what ours may do."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if headers.get("origin") not in (None, f"{scope['scheme']}://{headers['host']}"):
                app = refusal(403, "Only storykin's own page may call this API from a browser.")
        await app(scope, receive, send_with_headers)
