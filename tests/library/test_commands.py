"""The commands, with the real default model."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from storykin import Library
from storykin.cli import app
from storykin.errors import StorykinError

FOX = "A hungry fox flatters a crow until she sings and drops her cheese, and he runs off with it."
TALES = [
    {"Title": "=SUM(A1)", "text": FOX, "atu": "0057", "year": "1867", "note": "-3"},
    {
        "Title": "[red]x[/red] \x1b[2J",
        "text": "A king divides his land and dies poor.",
        "atu": "0923",
        "year": "999",
    },
    {"Title": "Zoë's copy", "text": FOX, "atu": "0057", "year": "1960", "note": "@home"},
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "tales.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(TALES[0]))
        writer.writeheader()
        writer.writerows(TALES)

    def command(*arguments):
        app([*arguments, "--library", "tales"], standalone_mode=False)
        return capsys.readouterr().out

    command("index", "tales.csv")
    return command


def test_search_by_text_file_or_id(run, tmp_path):
    hits = json.loads(run("search", FOX, "--json", "--where", "year > 1000", "--weights", "action=1"))
    assert [(hit["title"], hit["overlap"]) for hit in hits] == [("=SUM(A1)", 1), ("Zoë's copy", 1)]
    assert hits[0]["score"] == pytest.approx(1, abs=1e-4)
    assert list(hits[0]["aspects"]) == ["theme", "action", "outcome", "story"]
    (tmp_path / "pitch.txt").write_text(FOX)
    assert json.loads(run("search", "--file", "pitch.txt", "--json", "-k", "1"))[0]["id"] == hits[0]["id"]
    assert json.loads(run("search", "--id", hits[0]["id"], "--json"))[0]["id"] == hits[1]["id"]


def test_text_stays_text_in_tables_and_csv(run):
    for command in (["search", FOX], ["list"]):
        table = run(*command, "--show", "ATU")
        assert "0923  [red]x[/red] \\x1b[2J" in table
        rows = list(csv.DictReader(io.StringIO(run(*command, "--csv"))))
        assert (rows[0]["title"], rows[0]["atu"], rows[0]["note"]) == ("'=SUM(A1)", "0057", "-3")


def test_export_keeps_every_value(run, tmp_path):
    library = Library("tales")
    for name in ("a.csv", "a.parquet"):
        run("export", "-o", name)
    assert [json.loads(line) for line in run("export").splitlines()] == [story.as_row() for story in library]
    rows = list(csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text(encoding="utf-8-sig"))))
    assert [(row["atu"], row["note"]) for row in rows] == [("0057", "-3"), ("0923", ""), ("0057", "'@home")]
    table = pq.read_table("a.parquet").to_pydict()
    assert table["title"] == [tale["Title"] for tale in TALES]
    assert np.array_equal(table["embedding"], library.vectors()[1])
    line = run("export", "--vectors", "--where", "year < 1000")
    assert np.array_equal(json.loads(line)["embedding"], library.vectors()[1][1])


def test_duplicates_remove_and_info(run):
    (group,) = json.loads(run("duplicates", "--json", "--threshold", "1"))
    assert [one["fields"]["year"] for one in group] == ["1867", "1960"]
    assert group[1]["id"] in run("duplicates")
    run("remove", group[1]["id"])
    facts = json.loads(run("info", "--json"))
    assert (facts["stories"], facts["model"], facts["columns"]["year"]) == (2, "small", "number")
    assert "atu (text)" in run("info")


def test_the_stored_model_is_used_until_the_library_is_reembedded(run):
    small = Library("tales").model
    head = small.recipe.head.but(blocks=dict(zip(small.blocks, [1, 2, 3, 4], strict=True)))
    small.refitted(small.recipe.but(name="mine", head=head), small.arrays).save("mine")
    with pytest.raises(StorykinError, match=r"small .* not mine"):
        run("search", FOX, "--model", "mine")
    run("reembed", "--model", "mine")
    run("index", "tales.csv")
    assert json.loads(run("info", "--json"))["weights"]["story"] == 0.4
    assert json.loads(run("search", FOX, "--json"))[0]["score"] == pytest.approx(1, abs=1e-4)


def test_a_judge_reorders_hits_and_a_dry_run_sends_nothing(run, llm_server):
    def answer(call):
        points = 2 if call.data["candidate"] == FOX else 9
        return {"reasoning": ""} | dict.fromkeys(("theme", "action", "outcome"), points)

    llm_server.answer = answer
    search = ["search", FOX, "--judge", "openai:test", "--base-url", llm_server.url()]
    assert (run(*search, "--dry-run"), llm_server.calls) == ("", [])
    assert [line.split()[1] for line in run(*search).splitlines()] == ["judge", "0.900", "0.200", "0.200"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search", "Give one story"),
        ("search pitch.txt", "--file"),
        ("search --file tales.csv", "holds 3 stories"),
        ("search fox --json --csv", "either JSON or CSV"),
        ("list --show nothing", "no column 'nothing'"),
        ("list -o tales/library.json", "Choose another name"),
        ("remove", "Say which"),
        ("export -o a.csv --vectors", "no room for vectors"),
    ],
)
def test_a_slip_is_named(run, line, message):
    with pytest.raises(StorykinError, match=message):
        run(*line.split())


def test_an_id_is_not_searched_for_as_if_it_were_a_story(run):
    with pytest.raises(StorykinError, match="Put --id before it"):
        run("search", next(iter(Library("tales"))).id)


def test_a_search_does_not_wait_for_lancedb(run):
    code = (
        "import sys; from storykin.cli import app;"
        "app(['search', 'a fox', '-l', 'tales', '--where', 'year > 1'], standalone_mode=False);"
        "sys.exit('lancedb' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
