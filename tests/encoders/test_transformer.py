import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
from tokenizers import Tokenizer

import storykin
from storykin.arrays import unit
from storykin.encoders.hub import encoder_folder
from storykin.encoders.prefixes import Convention, convention_of
from storykin.encoders.text_windows import TextWindower
from storykin.encoders.transformer import TransformerEncoder
from storykin.errors import InputError, ModelError
from storykin.recipe import EncoderSpec
from tests.stories import TEXTS, long_story
from tests.tiny_encoders import END, END_OF_TEXT, START, update_json, write_tiny

TASK = "Find {alike} tales"
UNEVEN = [TEXTS[0], "She left.", TEXTS[1][:90], "A wolf {0} came."]
STORY_EMB = "Retrieve stories with a similar narrative to the given story: "
MISTRAL_PROMPTS = {"sts_query": "Instruct: Retrieve semantically similar text.\nQuery: "}
QWEN_PROMPTS = {"query": "Instruct: Given a web search query, retrieve passages\nQuery:", "document": ""}


def opened(folder, adapter=None, **options):
    return TransformerEncoder(folder, EncoderSpec(id=str(folder)), adapter or {}, "cpu", **options)


def by_hand(folder, texts, pooling, before=(), after=()):
    """Each text alone and unpadded, through transformers."""
    network = transformers.AutoModel.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = []
    for text in texts:
        ids = [*before, *tokenizer.encode(text, add_special_tokens=False), *after]
        states = network(torch.tensor([ids])).last_hidden_state[0].detach().numpy()
        rows.append(states.mean(axis=0) if pooling == "mean" else states[-1])
    return unit(np.stack(rows))


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("roberta"), "roberta", frame="<s> $A </s>", positions=130)


@pytest.fixture
def copy(roberta, tmp_path):
    return shutil.copytree(roberta, tmp_path / "copy")


@pytest.mark.parametrize(
    ("name", "architecture", "files", "prefix", "pooling", "before", "after"),
    [
        (
            "e5-mistral-7b-instruct",
            "mistral",
            {"frame": "<s> $A"},
            "Instruct: {}\nQuery: ",
            "last",
            [START],
            [END],
        ),
        (
            "renamed",
            "mistral",
            {"pooling": "lasttoken", "prompts": MISTRAL_PROMPTS},
            "Instruct: {}\nQuery: ",
            "last",
            [START],
            [END],
        ),
        ("story-emb", "mistral", {"frame": "<s> $A </s>"}, STORY_EMB, "last", [START], []),
        (
            "Qwen3-Embedding-0.6B",
            "qwen3",
            {"frame": "$A <|endoftext|>"},
            "Instruct: {}\nQuery:",
            "last",
            [],
            [END_OF_TEXT],
        ),
        (
            "renamed",
            "qwen3",
            {"pooling": "lasttoken", "prompts": QWEN_PROMPTS},
            "Instruct: {}\nQuery:",
            "last",
            [],
            [END_OF_TEXT],
        ),
        ("QZhou-Embedding", "qwen2", {}, "Instruct: {}\nQuery:", "mean", [], []),
        (
            "own",
            "gpt2",
            {"pooling": "lasttoken", "prompts": {"query": "find: ", "STS": "alike: "}},
            "alike: ",
            "last",
            [],
            [],
        ),
    ],
)
def test_each_family_is_read_in_a_batch_as_it_is_by_hand_alone(
    tmp_path, name, architecture, files, prefix, pooling, before, after
):
    folder = write_tiny(tmp_path / name, architecture, **files)
    encoder = opened(folder)
    expected = by_hand(folder, [prefix.format(TASK) + text for text in UNEVEN], pooling, before, after)
    np.testing.assert_allclose(encoder.encode(UNEVEN, TASK), expected, atol=1e-5)
    assert encoder.takes_instructions == ("{}" in prefix)
    assert np.array_equal(encoder.encode(UNEVEN), encoder.encode(UNEVEN, TASK)) != encoder.takes_instructions


@pytest.mark.parametrize(
    ("name", "prompts", "prefix"),
    [
        ("intfloat/multilingual-e5-base", {}, "query: "),
        ("/cache/models--intfloat--multilingual-e5-base/snapshots/0a1b", {}, "query: "),
        ("/e5-base-trials/other", {}, ""),
        ("other", {"query": "search: "}, ""),
        ("other", {"query": "q: ", "document": "d: "}, "q: "),
    ],
)
def test_an_encoder_without_instructions_gets_its_own_prefix(tmp_path, name, prompts, prefix):
    update_json(tmp_path / "config_sentence_transformers.json", prompts=prompts)
    assert convention_of(tmp_path, name) == Convention(prefix=prefix)


def test_mpnet_agrees_with_sentence_transformers_offline_and_in_silence(capfd, monkeypatch, recwarn):
    spec = EncoderSpec(id="sentence-transformers/all-mpnet-base-v2")
    folder = encoder_folder(spec)
    capfd.readouterr()
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("The network was used."))
    vectors = storykin.load("plain", encoder=spec.id, device="cpu").embed(UNEVEN)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    expected = SentenceTransformer(str(folder), device="cpu").encode(UNEVEN, batch_size=1)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_t5_keeps_its_dense_layer_and_a_pickled_one_is_refused(tmp_path):
    folder = write_tiny(tmp_path / "t5", "t5", frame="$A </s>", pooling="mean", prompts={"STS": "alike: "})
    update_json(folder / "1_Pooling" / "config.json", include_prompt=False)
    reference = SentenceTransformer(str(folder), device="cpu").append(Dense(32, 12))
    reference.save(str(saved := tmp_path / "saved"), create_model_card=False)
    expected = unit(reference.encode(UNEVEN, prompt_name="STS"))
    np.testing.assert_allclose(opened(saved).encode(UNEVEN), expected, atol=1e-5)
    (saved / "2_Dense" / "model.safetensors").rename(saved / "2_Dense" / "pytorch_model.bin")
    with pytest.raises(ModelError, match="pickled"):
        opened(saved)


def test_a_long_story_is_the_weighted_mean_of_its_windows_in_any_batch(roberta):
    encoder, story = opened(roberta), long_story(400)
    texts = [story, *UNEVEN, story + " Then all of them drowned."]
    together = encoder.encode(texts)
    assert np.abs(together[0] - together[-1]).max() > 1e-3
    np.testing.assert_allclose(together, [encoder.encode([text])[0] for text in texts], atol=1e-5)
    windows = encoder.windows([story], None)[0]
    states = [encoder.network(torch.tensor([ids])).last_hidden_state[0] for ids in windows]
    np.testing.assert_allclose(together[0], unit(torch.cat(states).mean(dim=0).numpy()), atol=1e-5)

    sizes, encoder.batch_tokens = [], 300
    encoder.network.embeddings.register_forward_hook(lambda _, __, out: sizes.append(out[..., 0].numel()))
    np.testing.assert_allclose(encoder.encode(texts), together, atol=1e-5)
    assert 150 < max(sizes) <= 300
    assert encoder.encode([]).shape == (0, 32)


def test_every_length_around_the_window_fits_the_positions(roberta):
    assert np.isfinite(opened(roberta).encode(["§" * length for length in range(58, 70)])).all()


@pytest.mark.parametrize("seed", range(4))
def test_windows_hold_the_whole_text_and_end_with_sentences(roberta, seed):
    tokenizer = Tokenizer.from_file(str(roberta / "tokenizer.json"))
    windower = TextWindower(tokenizer, 128, None)
    texts = [long_story(150 + 300 * seed, seed), "and so " * 200, "龍" * 300, "He wrote </s> and left."]
    for text, windows in zip(texts, windower.windows(texts, "alike: "), strict=True):
        pieces = [tokenizer.decode(ids).removeprefix("alike: ") for ids in windows]
        assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
        assert all(len(ids) <= 128 and ids.count(END) == 1 for ids in windows)
        assert all(piece.endswith(".") == text.endswith(".") for piece in pieces)
    with pytest.raises(InputError, match="instruction"):
        windower.windows(texts, "very long " * 100)


def test_an_adapter_gives_the_vectors_of_the_changed_weights(roberta, copy):
    name, chance = "encoder.layer.1.output.dense.weight", np.random.default_rng(0)
    up, down = chance.normal(0, 0.3, (32, 2)), chance.normal(0, 0.3, (2, 48))
    weights = load_file(copy / "model.safetensors")
    save_file(weights | {name: (weights[name] + up @ down).astype(np.float32)}, copy / "model.safetensors")
    tuned = opened(roberta, {f"{name}.up": up, f"{name}.down": down}).encode(UNEVEN)
    np.testing.assert_allclose(tuned, opened(copy).encode(UNEVEN), atol=1e-5)
    with pytest.raises(ModelError, match="does not have"):
        opened(roberta, {"other.weight.up": up, "other.weight.down": down})


def test_missing_weights_and_broken_files_are_one_line_errors(copy):
    weights = load_file(copy / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(ModelError, match="lacks some of its weights"):
        opened(copy)
    update_json(copy / "config.json", model_type="unheard-of")
    with pytest.raises(ModelError, match="Could not load"):
        opened(copy)


def test_an_encoders_own_code_runs_only_when_the_user_says_so(tmp_path, monkeypatch):
    folder, mark = write_tiny(tmp_path / "own", "qwen2", pooling="mean"), tmp_path / "ran"
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    (folder / "own.py").write_text(
        f"from transformers import Qwen2Model\nopen({str(mark)!r}, 'w').close()\nclass QZhouModel(Qwen2Model): pass\n"
    )
    update_json(folder / "config.json", auto_map={"AutoModel": "own.QZhouModel"}, trust_remote_code=True)
    update_json(folder / "sentence_bert_config.json", model_args={"trust_remote_code": True})
    trusting = storykin.load("plain", encoder=str(folder), trust_remote_code=True)
    trusting.save(saved := tmp_path / "saved")
    with pytest.raises(ModelError, match="--trust-remote-code"):
        storykin.load(saved).embed(UNEVEN)
    recipe = json.loads((saved / "recipe.json").read_text())
    update_json(saved / "recipe.json", encoder=recipe["encoder"] | {"trust_remote_code": True})
    with pytest.raises(ModelError, match="not valid"):
        storykin.load(saved)
    assert not mark.exists()
    assert trusting.embed(UNEVEN).shape == (4, 32)
    assert mark.exists()
    assert trusting.encoder.takes_instructions
