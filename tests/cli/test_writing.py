import json

import pytest
import typer

from storykin.cli import writing
from storykin.errors import InputError, StorykinError
from storykin.llm.families import read_families
from storykin.reading import read_aspects, read_triplets
from tests.llm.drafts import draft

pytest_plugins = ["tests.llm_server"]


@pytest.fixture
def run(llm_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tales.csv").write_text("id,text,year\n07,a fox,1900\n08,a crow,1901\n")
    app = typer.Typer()
    app.command()(writing.aspects)
    app.command()(writing.synth)
    llm = f" --llm openai:test --base-url {llm_server.url()} --concurrency 1"
    return lambda line: app((line + llm).split(), standalone_mode=False)


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_aspects_keep_every_row_and_name_those_that_failed(run, llm_server, tmp_path):
    llm_server.script = ["refusal"]
    with pytest.raises(StorykinError, match=r"1 of 2 stories got no aspects \(first: 07\)"):
        run("aspects tales.csv -o out.jsonl")
    refused, written = rows(tmp_path / "out.jsonl")
    assert (refused["text"], refused["theme"], refused["aspects_failure"]) == ("a fox", None, "refused")
    assert (written["id"], str(written["year"]), written["theme"]) == ("08", "1901", "theme of a crow")
    run("aspects out.jsonl -o mended.jsonl --retry-failed")
    assert [row["theme"] for row in rows(tmp_path / "mended.jsonl")] == ["theme of a fox", "theme of a crow"]
    assert len(llm_server.calls) == 3


def test_triplets_get_aspects_once_for_each_story(run, llm_server, tmp_path):
    (tmp_path / "dev.csv").write_text("anchor_text,text_a,text_b\na fox,a crow,a hen\na hen,a fox,an owl\n")
    run("aspects dev.csv -o out.jsonl")
    _, second = read_triplets("dev.csv").with_aspects(read_aspects("out.jsonl"))
    assert [story.aspect("theme") for story in second.stories] == [
        "theme of a hen",
        "theme of a fox",
        "theme of an owl",
    ]
    assert len(rows(tmp_path / "out.jsonl")) == len(llm_server.calls) == 4


def test_no_output_until_the_batch_is_back(run, llm_server, tmp_path, caplog):
    run("aspects tales.csv -o out.jsonl --dry-run")
    assert "2 calls to make" in caplog.text
    run("aspects tales.csv -o out.jsonl --batch-out requests.jsonl")
    assert not (tmp_path / "out.jsonl").exists()
    llm_server.run_batch(tmp_path / "requests.jsonl", tmp_path / "results.jsonl")
    run("aspects tales.csv -o out.jsonl --batch-in results.jsonl")
    assert [row["action"] for row in rows(tmp_path / "out.jsonl")] == ["action of a fox", "action of a crow"]
    assert not llm_server.calls


def test_synth_writes_triplets_and_families_that_read_back(run, llm_server, tmp_path):
    llm_server.answer = draft
    run("synth tales.csv -o out.jsonl -n 3 --families families.jsonl")
    triplets = list(read_triplets(tmp_path / "out.jsonl", labelled=True))
    assert (len(triplets), sum(triplet.a_is_closer for triplet in triplets)) == (36, 18)
    assert {triplet.fields["kind"] for triplet in triplets} == {"setting", "outcome", "order"}
    assert len(read_families(tmp_path / "families.jsonl")) == 3


def test_synth_with_nothing_usable_writes_nothing(run, llm_server, tmp_path):
    llm_server.answer = lambda call: "cut_off"
    with pytest.raises(StorykinError, match="no usable triplets"):
        run("synth -o out.jsonl -n 2")
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize(
    "line",
    [
        "aspects tales.csv -o out.npy",
        "aspects tales.csv -o out.jsonl --batch-out out.jsonl",
        "aspects tales.csv -o out.jsonl --batch-in out.jsonl",
        "synth -o out.jsonl --families out.jsonl",
        "synth -o out.jsonl --kind rankings",
    ],
)
def test_bad_options_cost_nothing(run, llm_server, line):
    with pytest.raises(InputError):
        run(line)
    assert not llm_server.calls
