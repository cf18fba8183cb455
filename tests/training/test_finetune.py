import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from typer.testing import CliRunner

import storykin
from storykin.arrays import unit
from storykin.cli import app
from storykin.errors import InputError, ModelError
from storykin.model import Model
from storykin.reading import as_triplets
from storykin.recipe import Head, Lora, Routing, Step, View
from storykin.training.finetune import finetune, trainer
from storykin.training.finetune.batches import Examples, batches_of, examples_of
from storykin.training.finetune.lora import adapter_of
from storykin.training.finetune.trainer import Trainer, rate_share
from tests.stories import TEXTS, long_story, write_tiny_bert
from tests.tiny_encoders import write_tiny

SHORT = [text[:70] for text in TEXTS[:12]]
TRIPLETS = [(*SHORT[at : at + 3], at % 2 == 0) for at in range(0, 12, 3)]
QUICK = {"rank": 4, "alpha": 8, "batch_size": 2, "epochs": 3, "learning_rate": 0.01}


def plain(folder):
    model = storykin.load("plain", encoder=str(folder), device="cpu")
    return Model(model.recipe.but(encoder=model.recipe.encoder.but(precision="fp32")), hardware=model.hardware)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("encoders") / "e5-small-tiny")


def shaken(model, texts, instruction=None):
    """A trainer whose LoRA matrices are far from their start."""
    run = Trainer(model, Examples(texts, [(0, 1, 2)]), instruction, Lora(rank=4, alpha=12), seed=0)
    for parameter in run.parameters:
        parameter.data.normal_(0, 0.1, generator=torch.Generator().manual_seed(parameter.numel()))
    return run


def test_the_cached_gradient_of_48_triplets_equals_the_plain_one(bert):
    texts = [long_story(200), *(long_story(5, seed) for seed in range(143))]
    run = shaken(plain(bert), texts)
    batch = [(at, at + 48, at + 96) for at in range(48)]
    vectors = torch.nn.functional.normalize(run.reader({"numbers": torch.arange(144)})["sentence_embedding"])
    loss = torch.nn.functional.cross_entropy(20 * vectors[:48] @ vectors[48:].T, torch.arange(48))
    expected = torch.autograd.grad(loss, run.parameters)
    for tokens in (100, 1500):
        run.reader.encoder.batch_tokens = tokens
        assert run.find_gradients(batch) == pytest.approx(loss.item(), abs=1e-5)
        for parameter, gradient in zip(run.parameters, expected, strict=True):
            assert gradient.abs().max() > 1e-4
            torch.testing.assert_close(parameter.grad, gradient, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["mean", "cls", "mistral", "gpt2"])
def test_a_saved_adapter_gives_the_vectors_that_training_saw(tmp_path, kind):
    if kind in ("mean", "cls"):
        folder = write_tiny_bert(tmp_path / "e5-small-tiny", pooling=kind)
    else:
        folder = write_tiny(tmp_path / "e5-mistral", kind, positions=128)
    model, texts = plain(folder), ["query: " + SHORT[0], SHORT[1], long_story(300)]
    before = unit(model.encoder.encode(texts, "Find tales"))
    # The second round tunes a model that is already tuned.
    for _ in range(2):
        run = shaken(model, texts, "Find tales")
        seen = unit(run.reader({"numbers": torch.arange(3)})["sentence_embedding"].detach().numpy())
        adapter = adapter_of(run.reader.encoder.network, model.tuning.adapter)
        arrays = {f"adapter.{name}": array for name, array in adapter.items()}
        model = Model(model.recipe, arrays, hardware=model.hardware)
        np.testing.assert_allclose(unit(model.encoder.encode(texts, "Find tales")), seen, atol=1e-4)
        assert np.abs(seen - before).max() > 0.01


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_each_row_once_an_epoch_and_no_text_twice(seed):
    chance = random.Random(seed)
    rows = [tuple(chance.sample(range(30 * 5**seed), 3)) for _ in range(200)]
    batches = batches_of(rows, 48, 2, seed)
    assert sorted(row for batch in batches for row in batch) == sorted(rows * 2)
    assert all(len({text for row in batch for text in row}) == 3 * len(batch) <= 144 for batch in batches)
    assert seed < 3 or len(batches[0]) == 48


def test_examples_put_the_closer_story_first_and_leave_out_repeats(caplog):
    triplets = [("A b.", "C.", "D.", False), ("D.", "A  b.", "C.", True), ("C.", "D.", "C.", True)]
    assert examples_of(as_triplets(triplets), View()) == (["A b.", "C.", "D."], [(0, 2, 1), (2, 0, 1)])
    assert "1 of 3" in caplog.text


def test_the_rate_warms_up_and_falls():
    shares = [rate_share(step, 20) for step in range(20)]
    assert shares == pytest.approx([0.5, *(left / 19 for left in range(19, 0, -1))])
    assert rate_share(0, 1) == 1


@pytest.mark.parametrize(
    ("stop", "seconds", "redone"), [(KeyboardInterrupt, 1e9, 2), (SystemExit, 0, 2), (SystemExit, 1e9, 5)]
)
def test_a_stopped_run_goes_on_to_the_same_weights(bert, tmp_path, monkeypatch, stop, seconds, redone):
    whole = finetune(TRIPLETS, tmp_path / "whole", model=plain(bert), **QUICK)
    real, calls = Trainer.find_gradients, []

    def stopping(self, batch):
        calls.append(real(self, batch))
        if len(calls) == 5:
            raise stop
        return calls[-1]

    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", seconds)
    monkeypatch.setattr(Trainer, "find_gradients", stopping)
    with pytest.raises(stop):
        finetune(TRIPLETS, tmp_path / "run", model=plain(bert), **QUICK)
    assert not (tmp_path / "run").exists()
    (notes := tmp_path / "run.training" / "notes.txt").write_text("mine")
    assert finetune(TRIPLETS, tmp_path / "run", model=plain(bert), **QUICK).fingerprint == whole.fingerprint
    assert len(calls) == 5 + redone
    assert list(notes.parent.iterdir()) == [notes]
    assert not (tmp_path / "whole.training").exists()


def test_the_command_learns_its_triplets_and_the_result_runs_without_torch(bert, tmp_path):
    start = storykin.load("plain", encoder=str(bert), device="cpu")
    wrong = [(*row[:3], not start.compare(*row[:3]).text_a_is_closer) for row in TRIPLETS]
    source, output = tmp_path / "triplets.jsonl", tmp_path / "tuned"
    source.write_text("".join(json.dumps(triplet.as_row()) + "\n" for triplet in as_triplets(wrong)))
    options = ["--encoder", str(bert), "--epochs", "15", "--learning-rate", "0.003"]
    assert CliRunner().invoke(app, ["finetune", str(source), "-o", str(output), *options]).exit_code == 0
    script = (
        "import sys, storykin; sys.modules['torch'] = None\n"
        f"model = storykin.load({str(output)!r}, device='cpu')\n"
        f"rows = model.compare_all(storykin.read_triplets({str(source)!r}))\n"
        "print([row.text_a_is_closer for row in rows])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str([row[3] for row in wrong])


def test_ynu_a_trains_with_the_papers_settings(tmp_path):
    recipe = storykin.load("ynu-a").recipe
    folder = write_tiny(tmp_path / "e5-mistral-7b-instruct", "mistral")
    model = Model(recipe.but(encoder=recipe.encoder.but(id=str(folder))))
    finetune(TRIPLETS, tmp_path / "tuned", model=model)
    tuned, arrays = storykin.load(tmp_path / "tuned"), load_file(tmp_path / "tuned" / "weights.safetensors")
    assert tuned.recipe.lora == Lora(target_modules=("q_proj", "v_proj"), learning_rate=3e-7)
    assert set(arrays) == {
        f"adapter.layers.{layer}.self_attn.{module}_proj.weight.{half}"
        for layer in (0, 1)
        for module in "qv"
        for half in ("up", "down")
    }
    # Two steps of Adam, at the peak rate and at half of it, scaled by alpha over rank.
    largest = np.abs(arrays["adapter.layers.0.self_attn.v_proj.weight.up"]).max()
    assert largest == pytest.approx(1.5 * 3e-7 * 2, rel=0.01)
    assert tuned.embed(SHORT).shape == (12, 32)


def test_outdated_fits_are_dropped_with_a_notice(bert, tmp_path, caplog):
    recipe = plain(bert).recipe.but(space=(Step(kind="centre"),), routing=Routing(threshold=0.1, votes=5))
    finetune(TRIPLETS, tmp_path / "tuned", model=Model(recipe, {"space.0": np.ones(32)}), **QUICK)
    tuned = storykin.load(tmp_path / "tuned")
    assert (tuned.recipe.space, tuned.recipe.routing) == ((), Routing(votes=5))
    assert all(name.startswith("adapter.") for name in tuned.arrays)
    assert "space (centre) or routing threshold" in caplog.text


def test_what_cannot_be_tuned_is_refused_before_training(bert, tmp_path):
    model, output = plain(bert), tmp_path / "tuned"
    headed = Model(model.recipe.but(head=Head(blocks={"theme": 1}, layers=1, light_layers=0)))
    for error, message, triplets, options in [
        (ModelError, "storykin distill", TRIPLETS, {"model": headed}),
        (ModelError, "hosted", TRIPLETS, {"model": storykin.load("ynu-b")}),
        (InputError, "rank", TRIPLETS, {"model": model, "rank": 0}),
        (InputError, "query, key, value, dense", TRIPLETS, {"model": model, "target_modules": ["q_proj"]}),
        (InputError, "nothing to train on", [("A.", "B.", "B.", True)], {"model": model}),
        (InputError, "label|closer", [row[:3] for row in TRIPLETS], {"model": model}),
    ]:
        with pytest.raises(error, match=message):
            finetune(triplets, output, **options)
    assert not any(tmp_path.iterdir())
    with pytest.raises(InputError, match="already exists"):
        finetune(TRIPLETS, bert, model=model)


def test_a_network_in_half_precision_trains_float32_matrices(tmp_path):
    model = plain(write_tiny(tmp_path / "Qwen3-Embedding", "qwen3"))
    full, half = shaken(model, SHORT), shaken(model, SHORT)
    for weight in half.reader.encoder.network.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    batch = [(0, 1, 2), (3, 4, 5)]
    assert half.find_gradients(batch) == pytest.approx(full.find_gradients(batch), rel=0.1)
    gradients = [torch.cat([weight.grad.flatten() for weight in run.parameters]) for run in (full, half)]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98
