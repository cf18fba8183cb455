"""Every release must open the libraries of earlier ones.

`formats/1` was written by 0.1.0, with `Library(folder, "plain").add(ROWS, source="tales")`. Never write it again:
a new format gets a folder of its own beside it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from storykin import Library
from storykin.cli import app

ROWS = [
    {"id": "0057", "text": "A fox flatters a crow until she drops her cheese.", "title": "Zoë's fox", "year": 1867},
    {"id": "923", "text": "A king divides his land and dies poor.", "year": 999, "tags": ["kings", "loss"]},
    {"text": "A sailor comes home, and only his dog knows him."},
]
IDS = ["0057", "923", "s820b828877"]


@pytest.fixture(params=["1"])
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / "formats" / request.param, tmp_path / "tales")


@pytest.mark.parametrize("lost", [None, "snapshots", "tables"])
def test_a_released_format_is_read_and_written(folder, lost):
    if lost:
        shutil.rmtree(folder / lost)
    library = Library(folder)
    assert [story.as_row() for story in library] == [{"id": id} | row for id, row in zip(IDS, ROWS, strict=True)]
    assert (library.count("year > 1000"), library.count("tags contains kings")) == (1, 1)
    changes = library.add([*ROWS, "A thief returns what he stole."], source="tales")
    assert (str(changes), changes.ids[:3]) == ("1 added, 3 unchanged; 1 embedded", IDS)
    assert library.remove("923") == 1
    assert Library(folder).vectors()[0] == [IDS[0], *changes.ids[2:]]


def test_a_released_format_embeds_queries_as_it_embedded_its_stories(folder, capsys):
    library = Library(folder)
    # Processors differ in how they round int8 products.
    assert np.sum(library.model.embed(ROWS) * library.vectors()[1], axis=1) == pytest.approx(1, abs=0.02)
    app(["search", "A cat praises a bird to get its food.", "--library", str(folder), "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)[0]["id"] == "0057"
