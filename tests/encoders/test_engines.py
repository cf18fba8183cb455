"""Our engines against sentence-transformers, and against each other."""

import itertools

import numpy as np
import onnx
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

import storykin
from storykin.arrays import unit
from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.engine_cache import GRAPH_FILE, cached_engine
from storykin.encoders.hub import encoder_folder
from storykin.encoders.torch_encoder import TorchEncoder
from storykin.model import Model
from tests.stories import TEXTS, long_story, write_tiny_bert

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def in_fp32(model):
    recipe = model.recipe.but(encoder=model.recipe.encoder.but(precision="fp32"))
    return Model(recipe, model.arrays, hardware=model.hardware)


def through_torch(model, device):
    spec = model.pinned_recipe.encoder
    checkpoint = BertCheckpoint.open(encoder_folder(spec), spec.id, model.tuning.adapter)
    return Model(model.recipe, model.arrays, encoder=TorchEncoder(checkpoint, model.tuning, device))


@pytest.mark.parametrize(
    ("encoder", "prefix", "words"),
    [("intfloat/e5-small-v2", "query: ", 385), ("sentence-transformers/all-MiniLM-L6-v2", "", 180)],
)
def test_real_encoders_match_sentence_transformers(encoder, prefix, words):
    texts = [*TEXTS, "A king dies.", long_story(words)]
    model = storykin.load("plain", encoder=encoder, device="cpu")
    peer = SentenceTransformer(str(encoder_folder(model.pinned_recipe.encoder)), device="cpu")
    theirs = peer.encode([prefix + text for text in texts], normalize_embeddings=True, batch_size=4)
    assert (in_fp32(model).embed(texts) * theirs).sum(axis=1).min() >= 0.9999

    ours = model.embed(texts)
    assert (ours * theirs).sum(axis=1).mean() >= 0.985
    anchor, a, b = np.array(list(itertools.permutations(range(len(TEXTS)), 3))).T
    choices = [(vectors[anchor] * (vectors[a] - vectors[b])).sum(axis=1) > 0 for vectors in (ours, theirs)]
    assert (choices[0] != choices[1]).mean() < 0.06


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_a_local_folder_is_pooled_as_it_says(tmp_path, pooling):
    folder = write_tiny_bert(tmp_path / "tiny", pooling=pooling, window=128)
    peer = SentenceTransformer(modules=[Transformer(str(folder)), Pooling(32, pooling)], device="cpu")
    model = storykin.load("plain", encoder=str(folder), device="cpu")
    for ours in (in_fp32(model), through_torch(model, "cpu")):
        np.testing.assert_allclose(ours.embed(TEXTS), unit(peer.encode(TEXTS)), atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_gpu_path_gives_the_cpu_engine_s_vectors(device):
    texts = [*TEXTS, long_story(2500), "."]
    model = storykin.load(device="cpu")
    packed = through_torch(model, device)
    vectors = packed.embed(texts)
    assert (vectors * in_fp32(model).embed(texts)).sum(axis=1).min() > 0.999
    assert (vectors * model.embed(texts)).sum(axis=1).mean() > 0.98
    np.testing.assert_allclose(packed.embed(texts[3:4])[0], vectors[3], atol=1e-5 if device == "cpu" else 2e-3)


def test_weights_are_too_small_to_overflow_without_vnni():
    model = storykin.load(device="cpu")
    model.embed(TEXTS[:1])
    graph = onnx.load(cached_engine(model.pinned_recipe.encoder, model.tuning).folder / GRAPH_FILE).graph
    weights = [onnx.numpy_helper.to_array(one) for one in graph.initializer if one.data_type == one.INT8]
    largest = max(int(np.abs(weight.astype(int)).max()) for weight in weights)
    assert 2 * 255 * largest <= np.iinfo(np.int16).max
