"""Start or join a Ray cluster, with nothing reported to anyone, and leave it afterwards."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from unittest.mock import patch

from storykin.errors import InputError, StorykinError, import_extra

LOCAL = "local"

_CONNECT_SECONDS = 10
_SETTINGS = {"RAY_USAGE_STATS_ENABLED": "0"}
# Otherwise each run prints a false alarm about Ray Data's own actors. The user's setting wins.
_DEFAULTS = {"RAY_BACKEND_LOG_LEVEL": "fatal"}
# Despite its name, this is Ray's switch on every system for one node that listens on loopback alone.
_LOCAL_SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def connected(address: str, local_cpus: int) -> Iterator[ModuleType]:
    """Yield `ray`, connected. With `auto`, the caller's own connection is used, and left open."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _DEFAULTS | dict(os.environ) | _SETTINGS))
        ray = import_extra("ray", "ray")
        import_extra("ray.data", "ray")
        if not ray.is_initialized():
            stack.enter_context(_quiet())
            stack.callback(ray.shutdown)
            if address == LOCAL:
                stack.enter_context(_private_node())
            with _keeping_sigterm():
                _start(ray, address, local_cpus)
        elif address != "auto":
            raise InputError("This program is already connected to Ray. Give the address auto to use that.")
        yield ray


def _start(ray: ModuleType, address: str, local_cpus: int) -> None:
    own = {"num_cpus": local_cpus, "include_dashboard": False} if address == LOCAL else {}
    try:
        if address not in (LOCAL, "auto"):
            # Ray would try a wrong address for many minutes.
            host, _, port = address.rpartition(":")
            if not (host and port.isdigit()):
                raise ValueError("an address is local, auto or HOST:PORT")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, configure_logging=False, **own)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        fix = "Run without --ray" if address == LOCAL else "Check it with `ray status`, or use --ray local"
        raise StorykinError(f"No Ray cluster at '{address}' ({first_line(error)}). {fix}.") from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


@contextmanager
def _private_node() -> Iterator[None]:
    """Ray has no public options for these. If it renames them, `patch` fails before anything starts."""
    with (
        patch.dict(os.environ, _LOCAL_SETTINGS),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With the dashboard and usage statistics off, this process still probes clouds' metadata services.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray takes this signal over as it starts, and would answer it with a native stack trace."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Ray's notices and tracebacks off the terminal. Its own log files still get them."""
    handlers = [
        handler
        for name in ("ray", "ray.data")
        for handler in logging.getLogger(name).handlers
        if isinstance(handler, logging.StreamHandler)
    ]
    with ExitStack() as stack:
        for handler in handlers:
            stack.enter_context(patch.object(handler, "level", logging.CRITICAL))
        yield
