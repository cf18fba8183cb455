"""Real commands, stopped or starved midway. Each ends in recovery or in one clear line, with nothing lost."""

import json
import os
import signal
import sys
import threading
from itertools import product

import numpy as np
import pytest

import storykin
from storykin.files import staged
from storykin.outputs import write_jsonl
from tests.processes import PATIENCE, finished, started, wait_for
from tests.stories import TEXTS, long_story, write_tiny_bert

pytest_plugins = ["tests.llm_server"]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# SIGTERM becomes Ctrl-C for every command, so one case of it is enough.
SIGNALS = ("SIGKILL", "SIGINT")
BUILDING, WRITING = ("storykin.encoders.graph", "write_graph"), ("storykin.outputs", "write_npy")
MODEL = ("--model", "plain", "--encoder", "tiny", "--device", "cpu")
EMBED = ("embed", "stories.jsonl", *MODEL)


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """The working folder: stories, an encoder, and a cold cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STORYKIN_HOME", str(tmp_path / "home"))
    write_tiny_bert(tmp_path / "tiny")
    write_jsonl(tmp_path / "stories.jsonl", ({"text": text} for text in TEXTS))
    return tmp_path


def vectors(texts=TEXTS):
    return storykin.load("plain", encoder="tiny", device="cpu").embed(texts)


def pausing_after(module, function, call=1):
    """A prelude: after that call of a function, the child says so and waits for a line."""
    return f"""if True:
        import itertools, sys, {module} as module
        real, calls = module.{function}, itertools.count(1)
        def pausing(*arguments):
            result = real(*arguments)
            if next(calls) == {call}:
                print("paused", flush=True)
                sys.stdin.readline()
            return result
        module.{function} = pausing"""


def stop(child, name):
    child.send_signal(getattr(signal, name))
    assert child.wait(PATIENCE) == (-signal.SIGKILL if name == "SIGKILL" else 130)
    assert "Traceback" not in child.stderr.read()


def leftovers(folder):
    return list(folder.rglob("*.partial"))


def last_line(run):
    assert run.returncode == 1
    assert "Traceback" not in run.stderr
    return run.stderr.splitlines()[-1]


@pytest.mark.parametrize(("name", "pause"), [*product(SIGNALS, (BUILDING, WRITING)), ("SIGTERM", WRITING)])
def test_a_stopped_run_keeps_the_old_output_and_the_next_run_recovers(desk, name, pause):
    (desk / "out.npy").write_text("an earlier result")
    with started(*EMBED, "-o", "out.npy", prelude=pausing_after(*pause)) as child:
        assert child.stdout.readline() == "paused\n"
        stop(child, name)
    assert (desk / "out.npy").read_text() == "an earlier result"
    assert bool(leftovers(desk)) == (name == "SIGKILL")
    assert finished(*EMBED, "-o", "out.npy").returncode == 0
    assert np.array_equal(np.load("out.npy"), vectors())
    assert leftovers(desk) == []


def test_clearing_leftovers_spares_a_run_that_is_alive(desk):
    output = desk / "out[1].npy"
    with started(*EMBED, "-o", output, prelude=pausing_after(*WRITING)) as child:
        assert child.stdout.readline() == "paused\n"
        with staged(output) as stage:
            stage.write_text("a quicker run")
        assert len(leftovers(desk)) == 1
        child.communicate("\n", PATIENCE)
    assert child.returncode == 0
    assert np.array_equal(np.load(output), vectors())


def test_ctrl_c_does_not_wait_for_the_end_of_a_long_story(desk):
    write_jsonl(desk / "stories.jsonl", [{"text": long_story(150_000)}])
    # The story has some 2,700 windows. The hundredth presses Ctrl-C, and each takes as long as a real one.
    prelude = """if True:
        import atexit, itertools, os, signal, time
        from storykin.encoders.onnx_encoder import OnnxEncoder
        real, calls = OnnxEncoder._read, itertools.count(1)
        def read(*arguments):
            if next(calls) == 100:
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.005)
            return real(*arguments)
        OnnxEncoder._read = read
        atexit.register(lambda: print(next(calls)))"""
    run = finished(*EMBED, "-o", "out.npy", "--threads", 2, prelude=prelude)
    assert run.returncode == 130
    assert 100 < int(run.stdout) < 1000
    assert [*desk.glob("*out.npy*")] == []


@pytest.mark.parametrize("name", SIGNALS)
def test_stopped_aspects_are_not_paid_for_again(desk, llm_server, name):
    release = threading.Event()

    def answer(call):
        if len(llm_server.calls) == 4:
            release.wait(PATIENCE)
        return llm_server.default_answer(call)

    llm_server.answer = answer
    llm = ("--llm", "openai:test", "--base-url", llm_server.url(), "--concurrency", 1)
    command = ("aspects", "stories.jsonl", "-o", "out.jsonl", *llm)
    with started(*command) as child:
        wait_for(lambda: len(llm_server.calls) == 4, child)
        child.send_signal(getattr(signal, name))
        if name != "SIGKILL":
            assert any(line.startswith("Stopping.") for line in child.stderr)
        release.set()
        assert child.wait(PATIENCE) != 0
        assert "Traceback" not in child.stderr.read()
    assert not (desk / "out.jsonl").exists()
    assert finished(*command).returncode == 0
    themes = [json.loads(line)["theme"] for line in (desk / "out.jsonl").read_text("utf-8").splitlines()]
    assert themes == [f"theme of {text}" for text in TEXTS]
    # Only a hard kill loses the reply that was on its way.
    assert len(llm_server.calls) == len(TEXTS) + (name == "SIGKILL")


def test_training_goes_on_after_each_kind_of_stop(desk):
    rows = ({"text": text, "theme": text[:40], "action": text[40:99], "outcome": text[-50:]} for text in TEXTS)
    write_jsonl(desk / "stories.jsonl", rows)
    (desk / "plan.toml").write_text(
        'name = "toy"\nencoder.id = "tiny"\ntarget_encoders = ["tiny"]\nwidth = 8\nsteps = 6\n'
        "head = {layers = 2, light_layers = 1, blocks = {theme = 1, action = 1, outcome = 1, story = 1}}"
    )
    command = ("distill", "stories.jsonl", "-o", "model", "--recipe", "plan.toml", "--device", "cpu")
    prelude = pausing_after("storykin.training.distill.trainer", "total_loss", 3)
    for name in SIGNALS:
        with started(*command, prelude=f"{prelude}\nmodule._CHECKPOINT_SECONDS = 0") as child:
            assert child.stdout.readline() == "paused\n"
            stop(child, name)
        assert not (desk / "model").exists()
    assert "Going on from step 4." in finished(*command).stderr
    assert np.allclose(np.linalg.norm(storykin.load("./model", device="cpu").embed(TEXTS), axis=1), 1)
    assert [path.name for path in desk.glob("*model*")] == ["model"]


# A limit on the size of files fails a write as a full disk does.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"


def test_a_full_disk_during_the_first_build(desk):
    assert "Set STORYKIN_HOME" in last_line(finished(*EMBED, "-o", "out.npy", prelude=FULL_DISK))
    assert leftovers(desk) == []
    assert finished(*EMBED, "-o", "out.npy").returncode == 0


@pytest.mark.parametrize("name", ["out.npy", "out.jsonl", "out.parquet"])
def test_a_full_disk_during_embed_names_the_file_and_keeps_the_old_one(desk, name):
    vectors()
    (desk / name).write_text("an earlier result")
    run = finished(*EMBED, "-o", name, prelude=FULL_DISK)
    assert run.stderr == f"Error: File too large: {desk / name}. Free some space, or write elsewhere.\n"
    assert (run.returncode, (desk / name).read_text(), leftovers(desk)) == (1, "an earlier result", [])


# Root may write anywhere, so the child refuses its own writes under the cache.
READ_ONLY_CACHE = """if True:
    import errno, os, sys
    def refuse(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.mkdir", "os.remove", "os.rename", "os.rmdir"):
            if str(arguments[0]).startswith(os.environ["STORYKIN_HOME"]):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), arguments[0])
    sys.addaudithook(refuse)"""


def test_a_read_only_cache_serves_when_warm_and_names_the_fix_when_cold():
    cold = last_line(finished(*EMBED, "-o", "out.npy", prelude=READ_ONLY_CACHE))
    assert "(Read-only file system). Set STORYKIN_HOME" in cold
    expected = vectors()
    warm = finished(*EMBED, "-o", "out.npy", prelude=READ_ONLY_CACHE)
    assert warm.returncode == 0
    assert np.array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize("copies", [1, 100], ids=["in the last flush", "midway"])
def test_a_reader_that_leaves_early_gets_no_complaint(desk, copies):
    vectors()
    write_jsonl(desk / "stories.jsonl", [{"text": TEXTS[0]}] * copies)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with started(*EMBED, env=buffered) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait(PATIENCE)) == ("", 1)


@pytest.mark.parametrize(
    ("console", "encoding", "shown"),
    [
        ({"PYTHONIOENCODING": "cp1252"}, "cp1252", r"\u017bywia, the café's"),
        ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}, "utf-8", "Żywia, the café's"),
    ],
    ids=["cp1252", "C"],
)
def test_a_narrow_console_takes_any_text(desk, console, encoding, shown):
    row = {"id": "桃太郎", "text": f"Żywia, the café's cook. {TEXTS[0]}", "題": "Ж"}
    write_jsonl(desk / "stories.jsonl", [row, {"id": "b", "text": TEXTS[1]}])
    storykin.Library("tales", storykin.load("plain", encoder="tiny")).add(desk / "stories.jsonl")
    options = {"env": os.environ | console, "encoding": encoding}
    assert json.loads(finished(*EMBED, **options).stdout.splitlines()[0]).items() >= row.items()
    search = ("search", "--id", "b", "--library", "tales")
    assert "the café's" in finished(*search, **options).stdout
    assert shown in finished(*search, "--csv", **options).stdout
