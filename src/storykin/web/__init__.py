"""A library's web page and JSON API. They need the `web` extra."""

import errno
import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from storykin.errors import StorykinError, import_extra
from storykin.progress import log

if TYPE_CHECKING:
    from fastapi import FastAPI

    from storykin.library import Library
    from storykin.reading import AspectTable

DEFAULT_PORT = 8765

# The page has no passwords, so it is never offered to other machines.
_LOOPBACK = "127.0.0.1"


def create_app(library: "Library", *, aspects: "AspectTable | None" = None) -> "FastAPI":
    """The page and its API, for any ASGI server. `aspects` describes pasted stories to a model like ubse."""
    import_extra("fastapi", "web")
    from storykin.web.app import build_app

    return build_app(library, aspects)


def serve(library: "Library", port: int = DEFAULT_PORT, *, aspects: "AspectTable | None" = None) -> None:
    """Serve the library to this machine, until Ctrl-C. Port 0 takes any free one."""
    app, uvicorn = create_app(library, aspects=aspects), import_extra("uvicorn", "web")
    config = uvicorn.Config(app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=3)
    with listen(port) as listener, suppress(KeyboardInterrupt):
        # A model that cannot be opened should fail here, and not at the first search.
        _ = library.model.encoder
        log.info("Serving %s at http://%s:%d/ (Ctrl-C stops it).", library.path.name, *listener.getsockname())
        uvicorn.Server(config).run([listener])


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        why = "another program is using it" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        raise StorykinError(f"Cannot serve on port {port}: {why}. Choose another with --port.") from None
    # asyncio does not set this on a socket that it is given, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
