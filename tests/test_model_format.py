"""Every release must open the model folders of earlier ones, and get the same vectors from them.

Each folder in `formats` was written by the release that brought its format in. Never write one again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import storykin
from storykin.recipe import FORMAT_VERSION

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_format_gives_the_vectors_that_it_gave(version, tmp_path):
    expected = json.loads((FORMATS / str(version) / "vectors.json").read_text())
    model = storykin.load(FORMATS / str(version) / "model", encoder=str(FORMATS / "encoder"), device="cpu")
    assert model.recipe.format == version
    model.save(tmp_path / "copy")
    for one in (model, storykin.load(tmp_path / "copy", device="cpu")):
        # Processors differ in how they round int8 products.
        assert np.sum(one.embed(list(expected)) * list(expected.values()), axis=1) == pytest.approx(1, abs=0.005)
