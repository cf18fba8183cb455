"""compare, eval, calibrate and submit, on a tiny real encoder."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import storykin
from storykin.cli import app
from storykin.errors import InputError
from storykin.outputs import write_jsonl
from tests.stories import TEXTS, write_tiny_bert

pytest_plugins = ["tests.llm_server"]

WORDS = sorted({word for text in TEXTS for word in text.lower().split() if word.isalpha()})
# Each anchor shares one word with its story A.
TRIPLETS = [
    {
        "anchor_text": f"{WORDS[5 * at]} {WORDS[5 * at + 1]}",
        "text_a": f"{WORDS[5 * at]} {WORDS[5 * at + 2]}",
        "text_b": f"{WORDS[5 * at + 3]} {WORDS[5 * at + 4]}",
        "text_a_is_closer": True,
        "kind": "odd" if at % 2 else "even",
    }
    for at in range(12)
]
STORIES = [row[name] for row in TRIPLETS for name in ("anchor_text", "text_a", "text_b")]


@pytest.fixture
def run(llm_server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    storykin.load("ynu-a", encoder=str(write_tiny_bert(tmp_path / "bert"))).save("tiny")
    write_jsonl(Path("a.jsonl"), TRIPLETS)
    write_jsonl(Path("b.jsonl"), ({"text": text, "type": at // 3} for at, text in enumerate(STORIES)))

    def run(line, *more):
        line = line.replace("JUDGE", f"--judge openai:test --base-url {llm_server.url()}")
        app([*line.split(), *more], standalone_mode=False)
        return capsys.readouterr().out

    return run


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_compare_keeps_columns_and_numbers_rows_only_when_some_are_skipped(run):
    rows = lines(run("compare a.jsonl --model tiny"))
    expected = storykin.load("tiny").compare_all(TRIPLETS)
    assert [row["margin"] for row in rows] == [one.margin for one in expected]
    assert [(row["kind"], row["text_b"]) for row in rows] == [(row["kind"], row["text_b"]) for row in TRIPLETS]
    assert all(row["original_text_a_is_closer"] and "row" not in row for row in rows)
    write_jsonl(Path("gap.jsonl"), [TRIPLETS[0], TRIPLETS[1] | {"text_a": ""}, TRIPLETS[2]])
    assert [row["row"] for row in lines(run("compare gap.jsonl --model tiny --skip-bad"))] == [1, 3]


def test_one_triplet_of_texts_and_files_gets_aspect_scores(run):
    Path("copy.txt").write_text(TEXTS[0])
    [row] = lines(run("compare --a copy.txt", "--anchor", TEXTS[0], "--b", TEXTS[1]))
    assert (row["text_a_is_closer"], row["decided_by"]) == (True, "embedding")
    assert row["aspects"]["outcome"]["a"] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare --anchor typo.txt --a fox --b hen", "typo.txt"),
        ("compare --anchor b.jsonl --a fox --b hen", "36 stories"),
        ("compare a.jsonl --anchor fox", "either"),
        ("compare a.jsonl -o a.jsonl", "already an input"),
        ("compare . -o a.jsonl", "in the input folder"),
        ("embed . -o new/vectors.parquet", "in the input folder"),
        ("eval b.jsonl", "--group"),
        ("compare a.jsonl --budget 30%", "add --judge"),
        ("compare a.jsonl --dry-run", "add --judge"),
        ("compare a.jsonl JUDGE --budget 30", "30%"),
        ("compare a.jsonl JUDGE --budget 1", "30%"),
        ("compare a.jsonl JUDGE --dry-run --model ynu-b", "local encoder"),
        ("eval a.jsonl a.jsonl", "twice"),
        ("eval a.jsonl --by mood", "no column 'mood'"),
        ("eval a.jsonl --weights action", "action=1"),
        ("eval a.jsonl --vectors b.npy", "go together"),
        ("eval b.jsonl --group text", "two stories in one group"),
        ("calibrate a.jsonl -o tiny", "already exists"),
        ("calibrate a.jsonl -o new --model ubse --encoder bert", "36 stories lack"),
        ("calibrate b.jsonl -o new JUDGE", "need labels"),
        ("submit -o s.zip", "--track-a"),
    ],
)
def test_mistakes_are_named_before_any_work(run, llm_server, line, message):
    with pytest.raises(InputError, match=message):
        run(line)
    assert not llm_server.calls


@pytest.mark.parametrize("line", ["eval answers.jsonl", "calibrate answers.jsonl -o new"])
def test_a_models_answers_are_not_taken_for_the_labels_beside_them(run, line):
    run("compare a.jsonl --model tiny -o answers.jsonl")
    with pytest.raises(InputError, match="both a model's answers"):
        run(f"{line} --model tiny")


def test_help_puts_options_under_their_headings(run):
    sections = {part.partition(":")[0]: part for part in run("compare -h").split("\n\n")}
    assert "--output" in sections["Options"]
    assert "--votes" in sections["Judge"]


def test_eval_pools_files_and_tests_systems_against_the_first(run):
    write_jsonl(Path("more.jsonl"), TRIPLETS[:4])
    run("embed b.jsonl --model tiny -o b.npy")
    systems = "--model tiny --model jaccard --vectors b.npy --stories b.jsonl"
    report = json.loads(run(f"eval a.jsonl more.jsonl --by file --json {systems}"))
    tiny, jaccard, given = report["models"]
    assert (tiny["model"], tiny["n"], tiny["by"]["more.jsonl"]["n"], jaccard["accuracy"]) == (
        "tiny",
        16,
        4,
        1,
    )
    assert (given["d"], report["paired"][1]["p"]) == (pytest.approx(tiny["d"]), 1)
    assert "jaccard  12  100.0%    75.8% to 100.0%" in run("eval a.jsonl --model jaccard")
    assert json.loads(run("eval a.jsonl --model ynu-a --encoder bert --json"))["model"] == "ynu-a on bert"
    assert storykin.evaluate(storykin.load("tiny"), TRIPLETS * 2).n == 24
    retrieval = json.loads(run("eval b.jsonl --group type --model jaccard --json"))
    assert (retrieval["n"], retrieval["p_at_1"]) == (36, pytest.approx(2 / 3))


@pytest.mark.parametrize("labels", ["a.jsonl --keep-all", "b.jsonl --group type --keep-all", "b.jsonl c.jsonl"])
def test_calibrate_saves_a_model_that_loads(run, labels):
    write_jsonl(Path("c.jsonl"), [{"text": word} for word in WORDS[:70]])
    assert "top-components (k = 1)" in run(f"calibrate {labels} --model tiny -o fitted -k 1")
    assert np.linalg.norm(storykin.load("fitted").embed(STORIES), axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "line",
    [
        "compare a.jsonl -o out.jsonl --budget all",
        "calibrate a.jsonl -o out",
        "submit --track-a a.jsonl --track-b b.jsonl -o out.zip --budget all",
    ],
)
def test_nothing_is_written_until_the_batch_is_back(run, llm_server, line):
    run(f"{line} --model tiny JUDGE --dry-run")
    run(f"{line} --model tiny JUDGE --batch-out requests.jsonl")
    assert not list(Path().glob("out*"))
    llm_server.run_batch(Path("requests.jsonl"), Path("results.jsonl"))
    run(f"{line} --model tiny JUDGE --batch-in results.jsonl")
    [out] = Path().glob("out*")
    if out.is_dir():
        assert json.loads(run("eval a.jsonl --model out JUDGE --json"))["accuracy"] == 1
    else:
        text = zipfile.Path(out, "track_a.jsonl").read_text() if out.suffix == ".zip" else out.read_text()
        assert [row["text_a_is_closer"] for row in lines(text)] == [True] * 12
    assert not llm_server.calls
