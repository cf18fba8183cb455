import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import storykin
from tests.stories import EXAMPLES, TEXTS


def run(*arguments, stdin=None):
    command = [sys.executable, "-m", "storykin", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


READERS = {
    "npy": np.load,
    "jsonl": lambda path: [json.loads(line)["embedding"] for line in path.read_text().splitlines()],
    "parquet": lambda path: pq.read_table(path)["embedding"].to_pylist(),
}


@pytest.mark.parametrize("suffix", READERS)
def test_each_format_holds_the_library_s_vectors_in_order(tmp_path, suffix):
    output = tmp_path / f"vectors.{suffix}"
    assert run("embed", EXAMPLES / "stories.csv", "-o", output, "--device", "cpu").returncode == 0
    assert np.array_equal(np.float32(READERS[suffix](output)), storykin.load(device="cpu").embed(TEXTS))
    assert list(tmp_path.iterdir()) == [output]


def test_standard_input_goes_to_standard_output_with_ids_as_text():
    done = run("embed", "-", stdin="id,Story,region\n0333,A wolf eats a girl.,Alps\n")
    row = json.loads(done.stdout)
    assert (row["id"], row["text"], row["region"]) == ("0333", "A wolf eats a girl.", "Alps")


def test_parquet_keeps_columns_of_any_shape(tmp_path):
    rows = [
        {"text": TEXTS[0], "year": 1950, "mixed": 1, "embedding": "old"},
        {"text": TEXTS[1], "mixed": ["a"]},
    ]
    run("embed", jsonl(tmp_path / "in.jsonl", rows), "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").drop(["text", "embedding"]).to_pylist() == [
        {"id": "1", "year": 1950, "mixed": "1", "original_embedding": "old"},
        {"id": "2", "year": None, "mixed": '["a"]', "original_embedding": None},
    ]


def test_a_bad_row_stops_the_run_or_is_skipped_and_named(tmp_path):
    source = jsonl(tmp_path / "in.jsonl", [{"text": TEXTS[0]}, {"text": None, "year": 1}, {"text": TEXTS[1]}])
    output = tmp_path / "out.npy"
    output.write_text("an earlier result")
    stopped = run("embed", source, "-o", output)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (1, 1)
    assert "line 2" in stopped.stderr
    assert output.read_text() == "an earlier result"

    assert "line 2" in run("embed", source, "-o", output, "--skip-bad").stderr
    ids = tmp_path / "out.ids.jsonl"
    assert [json.loads(line)["row"] for line in ids.read_text().splitlines()] == [1, 3]
    assert len(np.load(output)) == 2

    run("embed", jsonl(source, [{"text": TEXTS[0]}]), "-o", output)
    assert [json.loads(line)["row"] for line in ids.read_text().splitlines()] == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "{source}"], "already an input"),
        (["-o", "out.csv"], ".npy or .jsonl or .parquet"),
        (["--device", "tpu"], "not a device"),
        (["--device", "cuda:99"], "no GPU"),
        (["--threads", "0"], "1 or more"),
    ],
)
def test_a_bad_option_is_one_line(tmp_path, options, message):
    source = jsonl(tmp_path / "in.jsonl", [{"text": TEXTS[0]}])
    done = run("embed", source, *(option.format(source=source) for option in options))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr


def test_import_and_help_load_nothing_heavy():
    script = "import sys, storykin.cli; storykin.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "torch", "onnxruntime", "lancedb", "pyarrow", "scipy", "openai"}
