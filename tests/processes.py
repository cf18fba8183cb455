"""The `storykin` command as a child process, for tests that stop it."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

# Only a hang takes this long.
PATIENCE = 300


@contextmanager
def started(*arguments, prelude="", **options):
    """`prelude` is Python that the child runs first."""
    script = f"{prelude}\nfrom storykin.cli import main\nmain()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A test run in the background would otherwise hand down its deafness to Ctrl-C.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], text=True, **pipes | options)
    signal.signal(signal.SIGINT, previous)
    with child:
        try:
            yield child
        finally:
            child.kill()


def finished(*arguments, **options):
    with started(*arguments, **options) as child:
        output, notices = child.communicate("", PATIENCE)
    return subprocess.CompletedProcess(arguments, child.returncode, output, notices)


def wait_for(condition, child):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert child.poll() is None, child.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
