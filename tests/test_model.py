import json
import logging
import random
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import storykin
from storykin.encoders.hub import encoder_folder
from storykin.errors import InputError, ModelError
from storykin.presets import PRESETS
from tests.stories import STORIES, TEXTS, long_story


@pytest.fixture(scope="module", params=["small", "plain"])
def model(request):
    return storykin.load(request.param, device="cpu")


@pytest.fixture(scope="module")
def small():
    return storykin.load(device="cpu")


def test_vectors_are_unit_float32_rows(model):
    vectors = model.embed(iter(TEXTS))
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), np.ones(len(TEXTS)), atol=1e-5)


def test_a_vector_is_the_same_alone_in_any_batch_and_on_any_threads(model):
    texts = [*TEXTS, long_story(2000)]
    alone = np.vstack([model.embed([text]) for text in texts])
    for threads in (1, 2, 5):
        order = random.Random(threads).choices(range(len(texts)), k=15)
        other = storykin.load(model.name, device="cpu", threads=threads)
        assert np.array_equal(other.embed([texts[at] for at in order]), alone[order])
        assert np.array_equal(other.embed(texts[:1]), alone[:1])


def test_threads_may_share_a_model(small):
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda text: small.embed([text])[0], TEXTS))
    assert np.array_equal(rows, small.embed(TEXTS))


@pytest.mark.parametrize("tail_words", [0, 1500], ids=["last paragraph", "middle"])
def test_every_part_of_a_long_story_counts(model, tail_words):
    head, tail = long_story(3000 - tail_words), long_story(tail_words, seed=1)
    turns = ["At last they marry, and live happily to a great age.", "At last he murders her, and is hanged."]
    happy, tragic = model.embed([f"{head}\n\n{turn}\n\n{tail}" for turn in turns])
    assert np.abs(happy - tragic).max() > 1e-4


@pytest.mark.parametrize("spoil", [str.upper, str.lower, lambda text: textwrap.fill(text, 30, break_on_hyphens=False)])
def test_case_and_line_breaks_do_not_matter(model, spoil):
    texts = [*TEXTS[:3], long_story(800)]
    assert np.array_equal(model.embed(map(spoil, texts)), model.embed(texts))


@pytest.mark.parametrize("text", ["the", "The a an.", "...", "It was.", "🐺", "7", "x" * 30_000])
def test_a_story_with_no_content_word_has_a_real_vector(model, text):
    assert np.linalg.norm(model.embed([text])) == pytest.approx(1, abs=1e-5)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.text(max_size=200))
def test_any_text_has_a_unit_vector(small, text):
    assert np.linalg.norm(small.embed([f"{text}."])) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "foreign",
    [
        "Ein Hirtenjunge langweilt sich und ruft, ein Wolf sei da. Als der Wolf wirklich kommt, glaubt ihm niemand.",
        "Un jeune berger s'ennuie et crie au loup pour rire. Quand le loup arrive vraiment, personne ne le croit plus.",
        "Пастух кричал, что пришёл волк.",
        "牧童喊狼来了。",
    ],
)
def test_text_that_is_not_english_gets_one_notice(caplog, foreign):
    model = storykin.load()
    terse = "A clinic owner is offered a large sum to ignore a fault, takes a risk, loses a patient, ends in jail."
    with caplog.at_level(logging.WARNING, "storykin"):
        model.embed([*TEXTS, "Zoë flees.", terse, TEXTS[0].upper()])
        assert caplog.messages == []
        model.embed([foreign, foreign + "!"])
        model.embed([foreign])
    assert len(caplog.messages) == 1
    assert "English" in caplog.messages[0]


def test_bad_items_are_named_before_any_work():
    with pytest.raises(InputError, match=r"5 .*cannot be used"):
        storykin.load().embed(["A king dies.", None, float("nan"), "", "  ", 42])


def test_a_series_is_read_in_positional_order(small):
    assert np.array_equal(small.embed(pd.Series(TEXTS[:3], index=[7, 0, 3])), small.embed(TEXTS[:3]))


def test_no_stories_give_no_rows(small):
    assert small.embed([]).shape == (0, small.embed(TEXTS[:1]).shape[1])


def test_the_margin_is_the_weighted_sum_of_the_aspects_margins(small):
    anchor, a, b = small.embed(TEXTS[:3])
    comparison = small.compare(*TEXTS[:3])
    assert list(comparison.aspects) == list(small.blocks) == ["theme", "action", "outcome", "story"]
    by_aspect = sum(small.block_weights[name] * (x - y) for name, (x, y) in comparison.aspects.items())
    assert comparison.margin == pytest.approx(anchor @ a - anchor @ b, abs=1e-5)
    assert comparison.margin == pytest.approx(by_aspect, abs=1e-5)
    assert small.compare(TEXTS[0], TEXTS[2], TEXTS[1]).text_a_is_closer != comparison.text_a_is_closer


def test_a_tie_is_reported_as_a_tie(model):
    comparison = model.compare(TEXTS[0], TEXTS[1], TEXTS[1].upper())
    assert (comparison.text_a_is_closer, comparison.margin, comparison.decided_by) == (False, 0, "tie")


def test_the_default_model_sees_a_plot_through_its_setting(small):
    assert small.compare(STORIES["wolf"], STORIES["pager"], STORIES["flock"]).text_a_is_closer
    assert not storykin.load("plain").compare(STORIES["wolf"], STORIES["pager"], STORIES["flock"]).text_a_is_closer


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_opens(name):
    assert storykin.load(name).name == name


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "copy")
    copy = storykin.load(tmp_path / "copy", device="cpu")
    assert copy.fingerprint == model.fingerprint
    assert np.array_equal(copy.embed(TEXTS), model.embed(TEXTS))
    with pytest.raises(InputError, match="already holds files"):
        model.save(tmp_path / "copy")


def test_a_trained_model_takes_only_a_copy_of_its_own_encoder(small):
    with pytest.raises(InputError, match="cannot be swapped"):
        storykin.load(encoder="sentence-transformers/all-MiniLM-L6-v2")
    local = storykin.load(encoder=str(encoder_folder(small.recipe.encoder)))
    assert local.fingerprint == small.fingerprint


def edit_recipe(folder, **changes):
    path = folder / "recipe.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_last_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_recipe(folder, format=99, novelty=1), "Upgrade storykin"),
        (lambda folder: edit_recipe(folder, veiws=[]), r"not valid \(veiws: "),
        (lambda folder: (folder / "recipe.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "recipe.json").unlink(), "not a storykin model"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "damaged"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder: flip_last_bit(folder / "weights.safetensors"), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(small, tmp_path, damage, message):
    small.save(tmp_path / "copy")
    damage(tmp_path / "copy")
    with pytest.raises(ModelError, match=message):
        storykin.load(tmp_path / "copy")


def test_an_unknown_model_lists_the_presets():
    with pytest.raises(ModelError, match="small, large, plain"):
        storykin.load("smal")
