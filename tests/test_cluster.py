import ipaddress
import json
import random
import signal
import socket

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import storykin
from storykin import Story, StorykinError
from storykin.cluster import Cluster, Written, shards
from storykin.cluster.connection import connected
from storykin.cluster.folder import ShardFolder
from storykin.cluster.workers import pool_size
from storykin.outputs import write_jsonl, write_vectors
from storykin.recipe import View
from tests.processes import PATIENCE, finished, started, wait_for
from tests.stories import TEXTS, long_story, write_tiny_bert

ROWS = [{"text": text, "year": 1900 + at, "embedding": [at, "old"]} for at, text in enumerate(TEXTS)]


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """Ray writes a token to the home folder."""
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("USERPROFILE", str(folder))
        yield


@pytest.fixture
def model(tmp_path):
    return storykin.load("plain", encoder=str(write_tiny_bert(tmp_path / "tiny")), device="cpu")


@pytest.fixture
def source(tmp_path):
    write_jsonl(tmp_path / "stories.jsonl", ROWS)
    return tmp_path / "stories.jsonl"


def alone(model, source):
    """What one process writes."""
    write_vectors(source.with_name("alone.parquet"), storykin.read_stories(source), model.embed_each)
    return pq.read_table(source.with_name("alone.parquet"))


def parts(folder):
    return sorted(folder.glob("part-*"))


def test_a_private_cluster_outlives_a_killed_worker_and_then_shuts_down(model, source, tmp_path):
    write_jsonl(source, ({"text": long_story(20, seed), "seed": seed} for seed in range(6000)))
    output = tmp_path / "out"
    model.save(tmp_path / "model")
    command = ("embed", source, "-o", output, "--model", tmp_path / "model", "--ray", "local", "--workers", 2)
    with started(*command) as child:
        wait_for(lambda: parts(output), child)
        driver = psutil.Process(child.pid)
        family = [one for one in driver.children(recursive=True) if one.status() != psutil.STATUS_ZOMBIE]
        busy = wait_for(lambda: [one for one in family if is_embedding(one)], child)
        listening = [
            ipaddress.ip_address(link.laddr.ip)
            for link in psutil.net_connections()
            if link.status == psutil.CONN_LISTEN and link.pid in {one.pid for one in (driver, *family)}
        ]
        busy[0].kill()
        assert not (output / "_SUCCESS").exists()
        assert not [one for one in family if "dashboard.py" in command_of(one)]
        _, notices = child.communicate("", PATIENCE)
    assert (child.returncode, notices.splitlines()[-1]) == (0, f"{output} holds {Written(6000, 6, 0)}.")
    assert "Traceback" not in notices
    assert pq.read_table(output).equals(alone(model, source))
    assert listening
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in listening)
    assert not any(map(command_of, psutil.wait_procs(family, timeout=30)[1]))
    assert "6 from an earlier run" in finished(*command).stderr


def command_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def is_embedding(process):
    return "MapBatches(Worker)" in command_of(process) and ".submit" in command_of(process)


class TestOnARunningCluster:
    cluster = Cluster("auto", workers=1, shard_stories=5)

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def running():
        handler = signal.getsignal(signal.SIGTERM)
        with connected("local", 1):
            assert signal.getsignal(signal.SIGTERM) == handler
            yield

    def test_a_rerun_makes_only_the_shards_that_changed_or_are_damaged(self, model, source, tmp_path):
        output = tmp_path / "out"
        assert self.cluster.embed(model, source, output) == Written(12, 3, 0)
        parts(output)[0].write_bytes(b"PAR1")
        write_jsonl(source, [*ROWS[:-1], ROWS[-1] | {"year": 2000}])
        assert self.cluster.embed(model, source, output) == Written(12, 3, 1)
        assert pq.read_table(output).equals(alone(model, source))
        write_jsonl(source, ROWS[:5])
        assert self.cluster.embed(model, source, output) == Written(5, 1, 1)
        assert pq.read_table(output).equals(alone(model, source))

    def test_a_worker_s_failure_is_one_line_and_keeps_the_older_result(self, model, source, tmp_path):
        older = tmp_path / "out" / f"part-{1:012}-{0:016}.parquet"
        older.parent.mkdir()
        older.write_text("another model's vectors")
        assert model.fingerprint
        (tmp_path / "tiny").rename(tmp_path / "moved")
        lost = storykin.Model(model.pinned_recipe.but(encoder=model.pinned_recipe.encoder.but(precision="fp32")))
        with pytest.raises(StorykinError, match=r"^A worker failed: There is no encoder folder.*$"):
            self.cluster.embed(lost, source, older.parent)
        assert parts(older.parent) == [older]

    def test_an_index_gets_the_same_vectors_and_embeds_only_new_texts(self, model, tmp_path):
        views = (View(), View(select="theme"))
        model = storykin.Model(model.recipe.but(views=views), hardware=model.hardware)
        rows = [row | {"id": f"tale {at}", "theme": TEXTS[-at][:50]} for at, row in enumerate(ROWS)]
        library = storykin.Library(tmp_path / "library", model)
        library.add(rows[:2])
        assert self.cluster.index(library, rows).embedded == 10
        assert np.array_equal([library.vector(row["id"]) for row in rows], model.embed(rows))
        assert [story.fields["year"] for story in library] == [row["year"] for row in rows]
        assert not list(tmp_path.glob(".*.partial"))


def names(texts, fingerprint="a model", size=4):
    numbered = enumerate(map(Story, texts), start=1)
    return [shard.name for shard in shards.cut(numbered, shards.BARE_SCHEMA, fingerprint, size)]


@pytest.mark.parametrize("seed", range(5))
def test_shards_keep_order_and_their_names_follow_the_model_and_their_own_rows(seed, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 100)
    chance = random.Random(seed)
    texts = ["x" * chance.randint(1, 80) for _ in range(chance.randint(1, 40))]
    cut = list(shards.cut(enumerate(map(Story, texts), start=1), shards.BARE_SCHEMA, "a model", 4))
    assert [text for _, table in sorted(cut) for text in table["text"].to_pylist()] == texts
    before = set(names(texts))
    assert not before & set(names(texts, "another model"))
    at = chance.randrange(len(texts))
    texts[at] = texts[at].upper()
    assert len(before - set(names(texts))) == 1


def test_the_pool_fills_the_cluster():
    resources, on_gpus = {"CPU": 16.0, "GPU": 2.0}, {"CPU": 1, "GPU": 1}
    assert pool_size(resources, {"CPU": 3, "GPU": 0}, None, can_grow=True) == 5
    assert pool_size(resources, on_gpus, None, can_grow=True) == 2
    assert pool_size(resources, on_gpus, 4, can_grow=False) == 2
    assert pool_size(resources, on_gpus, 4, can_grow=True) == 4
    with pytest.raises(StorykinError, match="no room for a worker with 1 CPU and 1 GPU"):
        pool_size({"CPU": 2.0}, on_gpus, 1, can_grow=False)


@pytest.mark.parametrize(
    ("options", "output", "message"),
    [
        ({"encoder": "openai:test"}, "out", "gains nothing"),
        ({"device": "cuda:1"}, "out", "Use --device cuda"),
        ({}, "out.npy", "Name a folder"),
        ({}, ".", "overlap"),
        ({}, "tiny", "holds other files"),
    ],
)
def test_what_cannot_work_is_refused_before_ray_starts(model, source, tmp_path, options, output, message):
    chosen = storykin.load("plain", **{"encoder": model.recipe.encoder.id} | options)
    with pytest.raises(StorykinError, match=message):
        Cluster().embed(chosen, source, tmp_path / output)
    assert not (tmp_path / "out").exists()


def test_a_bad_row_or_a_second_writer_is_refused(model, source, tmp_path):
    with ShardFolder(tmp_path / "out", None).writing(), pytest.raises(StorykinError, match="Another run"):
        Cluster().embed(model, source, tmp_path / "out")
    source.write_text(source.read_text() + json.dumps({"text": "", "year": 1}))
    with pytest.raises(StorykinError, match="line 13"):
        Cluster().embed(model, source, tmp_path / "out")


def test_an_address_with_no_cluster_is_one_line(model, source, tmp_path):
    model.save(tmp_path / "model")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        run = finished("index", source, "--library", tmp_path / "lib", "--model", tmp_path / "model", "--ray", address)
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert f"No Ray cluster at '{address}'" in run.stderr
