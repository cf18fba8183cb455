import json
import re
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from storykin import Library, StorykinError
from storykin.cli import app
from tests.stories import EXAMPLES, STORIES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("exploring") / "tales")
    library.add(EXAMPLES / "stories.csv")
    return library.path


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_ids_texts_and_files_are_explained_alike(folder, tmp_path):
    (tmp_path / "b.txt").write_text(STORIES["silenced"])
    by_id, bare, without_library = (
        json.loads(run("explain", *arguments, "--json"))
        for arguments in [
            ["--id", "audit", "--id", "silenced", "-l", folder],
            ["audit", "silenced", "-l", folder],
            [STORIES["audit"], "--file", tmp_path / "b.txt"],
        ]
    )
    assert by_id == bare
    assert (by_id["a"]["title"], by_id["b"]["id"]) == ("The Ledger", "silenced")
    assert by_id["score"] == pytest.approx(without_library["score"], abs=1e-5)
    assert by_id["pairs"] == without_library["pairs"] != []


def test_the_text_form_sets_sentences_side_by_side_and_cannot_act_on_a_terminal(folder):
    shown = run("explain", "\x1b[2J " + STORIES["audit"], "silenced", "-l", folder)
    assert "B: The Harbour Report (silenced)" in shown
    assert re.search(r"A2 +When she reports it.* \d\.\d\d +B2 +When he reports it", shown)
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["wolf"], "two stories"), (["wolf", "pagre"], "pagre"), (["wolf", "tale.txt"], "--file")],
)
def test_explain_names_a_mistake(folder, arguments, words):
    with pytest.raises(StorykinError, match=words):
        run("explain", *arguments, "-l", folder)


def test_an_id_needs_a_library():
    with pytest.raises(StorykinError, match="--library"):
        run("explain", "wolf", "pager")


def test_map_writes_the_library_s_map(folder, tmp_path):
    run("map", "-l", folder, "-o", tmp_path / "map.html", "--color", "setting", "--where", "year > 1950")
    wanted = Library(folder).map(color="setting", where="year > 1950").html()
    assert (tmp_path / "map.html").read_bytes() == wanted.encode()


def test_serve_answers_on_loopback_names_a_busy_port_and_stops_quietly(folder):
    command = [sys.executable, "-m", "storykin", "serve", "-l", folder, "--port"]
    with subprocess.Popen([*command, "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address, port = re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline()).group(0, 1)
            assert httpx.get(f"{address}api/library", timeout=60, trust_env=False).json()["stories"] == 12
            second = subprocess.run([*command, port], capture_output=True, text=True)
        finally:
            server.terminate()
        assert (server.stderr.read(), server.wait()) == ("", 0)
    assert second.returncode == 1
    assert re.fullmatch(rf"Error: .*port {port}: another program .*--port\.\n", second.stderr)
