import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import storykin
from storykin.errors import ModelError
from tests.stories import TEXTS, write_tiny_bert


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("STORYKIN_HOME", str(tmp_path / "home"))
    return write_tiny_bert(tmp_path / "tiny")


def embed(folder):
    return storykin.load("plain", encoder=str(folder), device="cpu").embed(TEXTS)


def engines(tmp_path):
    return [path for path in (tmp_path / "home" / "engines").iterdir() if path.is_dir()]


def test_processes_that_start_at_once_share_one_build(tiny, tmp_path):
    (tmp_path / "story.txt").write_text(TEXTS[0])
    command = [sys.executable, "-m", "storykin", "embed", tmp_path / "story.txt", "--model", "plain"]
    runs = [
        subprocess.Popen(
            [*command, "--encoder", tiny, "--device", "cpu"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        for _ in range(3)
    ]
    outputs, notices = zip(*(run.communicate() for run in runs), strict=True)
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert len(set(outputs)) == len(engines(tmp_path)) == 1
    assert b"".join(notices).count(b"Preparing") == 1


@pytest.mark.parametrize("name", ["graph.onnx", "weights.bin", "tokenizer.json", "engine.json"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2] + b"?", lambda data: None])
def test_a_damaged_engine_is_rebuilt(tiny, tmp_path, name, damage):
    before = embed(tiny)
    [engine] = engines(tmp_path)
    damaged = damage((engine / name).read_bytes())
    (engine / name).unlink()
    if damaged:
        (engine / name).write_bytes(damaged)
    assert np.array_equal(embed(tiny), before)


def test_new_weights_in_the_same_folder_get_a_new_engine(tiny, tmp_path):
    before = embed(tiny)
    (write_tiny_bert(tmp_path / "other", seed=1) / "model.safetensors").replace(tiny / "model.safetensors")
    assert not np.allclose(embed(tiny), before, atol=0.01)


def test_a_saved_model_refuses_changed_weights(tiny, tmp_path):
    storykin.load("plain", encoder=str(tiny)).save(tmp_path / "model")
    (write_tiny_bert(tmp_path / "other", seed=1) / "model.safetensors").replace(tiny / "model.safetensors")
    with pytest.raises(ModelError, match="not those that this model was made with"):
        storykin.load(tmp_path / "model").embed(TEXTS)


def test_a_cache_that_cannot_be_written_names_the_fix(tiny, tmp_path):
    (tmp_path / "home").write_text("a file, where a folder should be")
    with pytest.raises(ModelError, match="Set STORYKIN_HOME"):
        embed(tiny)


def test_a_downloaded_model_needs_no_network(tmp_path, monkeypatch):
    before = storykin.load("plain").embed(TEXTS)
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setenv("STORYKIN_HOME", str(tmp_path))
    for _ in ("the engine is built", "the engine is cached"):
        assert np.array_equal(storykin.load("plain").embed(TEXTS), before)
    assert attempts == []


def test_no_network_and_a_cold_cache_is_one_clear_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cold = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "STORYKIN_HOME": str(tmp_path / "home"),
        }
        command = [sys.executable, "-m", "storykin", "embed", "-", "-o", tmp_path / "out.npy"]
        run = subprocess.run(
            command, input='{"text": "A king dies."}', env=os.environ | cold, capture_output=True, text=True
        )
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith("Error: Could not download intfloat/e5-small-v2")
    assert "Traceback" not in run.stderr
    assert not (tmp_path / "out.npy").exists()


def test_the_runtime_s_telemetry_is_off_before_it_starts():
    watch = """if True:
        import os, sys
        def hook(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                print(os.environ.get("ORT_DISABLE_TELEMETRY"))
        os.environ.pop("ORT_DISABLE_TELEMETRY", None)
        sys.addaudithook(hook)
        import storykin
        storykin.load("plain", device="cpu").embed(["A king dies."])
    """
    assert subprocess.check_output([sys.executable, "-c", watch], text=True).split() == ["1"]
