import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.stories import EXAMPLES

PROJECT = Path(__file__).parent.parent
README = (PROJECT / "README.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_the_python_example_runs():
    names = {}
    exec(block("python"), names)
    assert names["vectors"].shape == (1, 512)


def test_the_search_finds_what_the_readme_shows(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    lines = block("console").splitlines()
    for command in (line.removeprefix("$ ") for line in lines if line.startswith("$ ")):
        output = subprocess.check_output([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, text=True)
    shown = [line for line in lines if not line.startswith("$ ")]
    assert [line.split()[0] for line in output.splitlines()] == [line.split()[0] for line in shown]


def test_every_link_in_the_docs_leads_to_a_file():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("data/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []
