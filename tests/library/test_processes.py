import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from storykin.library.table import Table
from tests.library.child import rows

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def start(library):
    """Start a writer in a process of its own."""
    with ExitStack() as stack:

        def writer(*numbers):
            command = [sys.executable, "-u", "-m", "tests.library.child", library.path, *map(str, numbers)]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            # A test run in the background would otherwise hand down its deafness to Ctrl-C.
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            child = subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes)
            signal.signal(signal.SIGINT, previous)
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield writer


def assert_resumes(library, model, count, saved):
    assert library.add(rows(count)).embedded == len(model.encoder.seen) == count - saved
    assert [story.as_row() for story in library] == rows(count)
    assert np.allclose(library.vectors()[1], model.embed(rows(count)), atol=1e-6)


@pytest.mark.parametrize(("name", "saved"), [("SIGKILL", 2), ("SIGINT", 3)])
def test_a_stopped_run_resumes_with_nothing_lost_or_doubled(library, model, start, name, saved):
    child = start(6, 3)
    assert child.stdout.readline() == "paused\n"
    child.send_signal(getattr(signal, name))
    assert child.wait(60) != 0
    if name == "SIGINT":
        assert len(library) == saved
    assert_resumes(library, model, 6, saved)


def test_ctrl_c_during_a_commit_waits_for_it(library, model, monkeypatch):
    write = Table.write

    def interrupted(*arguments, **options):
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        write(*arguments, **options)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Table, "write", interrupted)
        library.add(rows(3))
    signal.signal(signal.SIGINT, previous)
    model.encoder.seen.clear()
    assert_resumes(library, model, 4, 3)


def test_a_second_writer_waits_while_readers_go_on(library, start):
    library.add(rows(2))
    first = start(6, 2)
    assert first.stdout.readline() == "paused\n"
    second = start(7, -1)
    assert "Waiting for it to finish" in second.stdout.readline()
    assert [hit.id for hit in library.search(id="0")] == ["1"]
    assert first.communicate("\n", 60)[0] == "4 added, 2 unchanged; 4 embedded\n"
    assert second.communicate("", 60)[0] == "1 added, 6 unchanged; 1 embedded\n"
    assert [story.as_row() for story in library] == rows(7)


# A limit on the size of files fails a write as a full disk does: in a commit, or in the larger snapshot.
@pytest.mark.parametrize(("room", "saved"), [(20_000, 2), (120_000, 300)])
def test_a_full_disk_gets_one_line_and_costs_nothing_saved(library, model, start, room, saved):
    library.add(rows(2))
    model.encoder.seen.clear()
    _, error = start(300, -1, room).communicate("", 60)
    assert error.count("\n") == 1
    assert "File too large" in error
    assert "Run again" in error
    assert_resumes(library, model, 300, saved)
