"""Every release must open the model folders of earlier ones, and get the same vectors from them.

Each folder in `formats` was written by the release that brought its format in. Never write one again.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import storykin
from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.engine_cache import GRAPH_FILE
from storykin.encoders.graph import write_graph
from storykin.encoders.onnx_encoder import onnxruntime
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


def test_an_unpruned_model_rounds_as_it_did_because_tokens_are_dropped_between_layers(tmp_path):
    model = storykin.load(FORMATS / "1" / "model", encoder=str(FORMATS / "encoder"), device="cpu")
    head = model.recipe.head.model_copy(update={"light_layers": model.recipe.head.layers})
    tuning = replace(model.tuning, head=head)
    write_graph(tmp_path, BertCheckpoint.open(FORMATS / "encoder", "toy", tuning.adapter), tuning, "int8")
    session = onnxruntime.InferenceSession(tmp_path / GRAPH_FILE)

    def sums(kept):
        places = np.zeros(len(kept), np.float32)
        return session.run(["sums"], {"ids": np.arange(10, 30), "kept": kept, "places": places})[0]

    one_at_a_time = sum(sums(np.array([token])) for token in range(20))
    np.testing.assert_allclose(one_at_a_time, sums(np.arange(20)), rtol=1e-4, atol=1e-4)
