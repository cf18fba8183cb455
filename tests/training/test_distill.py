import json
import math
import random
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

import storykin
from storykin.encoders.windows import FULL, LIGHT, SKIPPED
from storykin.errors import InputError
from storykin.llm.families import Family, Plot
from storykin.llm.ranking import Ranking
from storykin.stories import Story, text_key
from storykin.training.distill import Plan, distill, read_plan, trainer
from storykin.training.distill.augment import NameSwapper
from storykin.training.distill.corpus import Corpus, RankedGroup
from storykin.training.distill.endings import FEWEST_PAIRS
from storykin.training.distill.losses import contrast, ranking_loss
from storykin.training.distill.words import personal_names, token_depths
from tests.stories import STORIES, TEXTS, write_tiny_bert

ASPECTS = {"theme": "a wolf", "action": "the boy shouts", "outcome": "he loses"}
DESCRIBED = [{"text": text, "theme": text[:40], "action": text[40:150], "outcome": text[-50:]} for text in TEXTS]
FAMILY = Family(
    id="alarm",
    source=text_key(STORIES["lighthouse"]),
    plots=[
        Plot(role="base", tellings=[STORIES["wolf"], STORIES["pager"]], **ASPECTS),
        Plot(role="decoy", tellings=[STORIES["flock"], STORIES["taxi"]], **ASPECTS),
    ],
)
RANKING = Ranking(stories=[text_key(text) for text in TEXTS[6:]], closest=[[1], [0], [3], [2], [5], [4]])


@pytest.fixture
def plan(tmp_path):
    encoder = str(write_tiny_bert(tmp_path / "tiny"))
    return Plan(
        name="toy",
        encoder={"id": encoder},
        head={"layers": 2, "light_layers": 1, "blocks": dict.fromkeys([*ASPECTS, "story"], 1)},
        width=8,
        skip_fillers=True,
        target_encoders=[encoder],
        steps=30,
        tuned_layers=2,
        learning_rate=3e-3,
        head_learning_rate=0.03,
        losses={"targets": 0.1, "look_alikes": 1, "rankings": 1},
    )


def train(plan, output, **options):
    return distill(DESCRIBED, output, recipe=plan, families=[FAMILY], rankings=[RANKING], device="cpu", **options)


@pytest.mark.parametrize("rank", [None, 4])
def test_the_saved_model_has_learnt_its_families_and_rankings(plan, tmp_path, rank):
    train(plan.but(rank=rank), tmp_path / "model")
    model = storykin.load(tmp_path / "model")
    assert all(one.text_a_is_closer == t.a_is_closer for t, one in model.compare_each(FAMILY.triplets()))
    vectors = model.embed(TEXTS[6:])
    assert (vectors @ vectors.T - np.eye(6)).argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4]
    assert not (tmp_path / "model.training").exists()


def test_a_student_follows_its_teacher(plan, tmp_path):
    teacher = train(plan, tmp_path / "teacher")
    lesson = plan.but(variations=20, losses={"targets": 1}, target_encoders=())
    student = distill(TEXTS, tmp_path / "student", recipe=lesson, teacher=teacher)
    assert (student.embed(TEXTS) * teacher.embed(TEXTS)).sum(axis=1).min() > 0.85


def test_a_pruned_copy_does_less_work_and_follows_its_teacher(plan, tmp_path):
    models = [train(plan, tmp_path / "teacher")]
    lesson = plan.but(keep=0.7, learning_rate=1e-3, losses={"targets": 4})
    for name in ("pruned", "pruned again"):
        distill(TEXTS, tmp_path / name, recipe=lesson, teacher=models[-1], device="cpu")
        models.append(storykin.load(tmp_path / name))
    sizes = [sum(array.size for name, array in one.arrays.items() if name.endswith("weight.delta")) for one in models]
    assert sizes[2] < 0.85 * sizes[1] < 0.85**2 * sizes[0]
    assert (models[2].embed(TEXTS) * models[0].embed(TEXTS)).sum(axis=1).min() > 0.9


def test_tales_dealt_apart_are_learnt_without_targets(plan, tmp_path):
    tales = [
        Family(id=str(at), kind="variants", plots=[Plot(role="base", tellings=TEXTS[at::4], **ASPECTS)])
        for at in range(4)
    ]
    described = [row | {"text": row["action"]} for row in DESCRIBED]
    lesson = plan.but(steps=60, batch={"tales": 4}, losses={"targets": 0.1, "tales": 1})
    vectors = distill(described, tmp_path / "model", recipe=lesson, families=tales, device="cpu").embed(TEXTS)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(TEXTS))).argmax(axis=1)
    assert (nearest % 4).tolist() == [at % 4 for at in range(len(TEXTS))]


@pytest.mark.parametrize("pairs", [FEWEST_PAIRS - 1, FEWEST_PAIRS])
def test_enough_flipped_endings_stretch_the_named_block_alone(plan, tmp_path, pairs):
    chance = random.Random(0)
    openings = [" ".join(chance.sample(TEXTS[0].split(), 8)) for _ in range(pairs + 20)]
    good, bad = ([f"{text}. {end}" for text in openings] for end in (TEXTS[1][-40:], TEXTS[2][-40:]))
    plots = [
        Plot(role=role, tellings=texts[:pairs], **ASPECTS) for role, texts in {"base": good, "flipped": bad}.items()
    ]

    def gaps_on_new_stories(name, factors):
        recipe = plan.but(steps=0, stretch_endings=factors)
        model = distill(DESCRIBED, tmp_path / name, recipe=recipe, families=[Family(id="f", plots=plots)], device="cpu")
        moved = model.embed(good[pairs:]) - model.embed(bad[pairs:])
        return {block: np.linalg.norm(moved[:, part], axis=1).mean() for block, part in model.blocks.items()}

    before, after = gaps_on_new_stories("before", {}), gaps_on_new_stories("after", {"outcome": 3})
    assert (after.pop("outcome") > 1.1 * before.pop("outcome")) == (pairs == FEWEST_PAIRS)
    assert after == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("keep", [None, 0.7])
def test_a_stopped_run_goes_on_to_the_same_weights(plan, tmp_path, monkeypatch, keep):
    plan = plan.but(steps=8, dropout=0.1)
    teacher = keep and train(plan, tmp_path / "teacher")
    run = partial(train, plan.but(keep=keep), teacher=teacher)
    whole = run(tmp_path / "whole")
    steps, real_loss = [], trainer.total_loss

    def stopping_once(*arguments):
        steps.append(1)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return real_loss(*arguments)

    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "total_loss", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "resumed")
    assert not (tmp_path / "resumed").exists()
    resumed = run(tmp_path / "resumed")
    assert len(steps) == 9
    np.testing.assert_allclose(resumed.embed(TEXTS), whole.embed(TEXTS), atol=1e-3)


def test_the_command_fits_a_ridge_head_on_the_real_encoder(tmp_path):
    (tmp_path / "stories.jsonl").write_text("".join(json.dumps(row) + "\n" for row in DESCRIBED))
    command = [
        sys.executable,
        "-m",
        "storykin",
        "distill",
        tmp_path / "stories.jsonl",
        "-o",
        tmp_path / "model",
    ]
    subprocess.run(command, check=True)
    model = storykin.load(tmp_path / "model")
    outcomes = storykin.load("plain").embed([row["outcome"] for row in DESCRIBED])
    predicted = model.embed(TEXTS)[:, model.blocks["outcome"]]
    pairs = np.triu_indices(len(TEXTS), 1)
    assert np.corrcoef((predicted @ predicted.T)[pairs], (outcomes @ outcomes.T)[pairs])[0, 1] > 0.5


def test_a_run_that_cannot_work_is_refused(plan, tmp_path):
    with pytest.raises(InputError, match="storykin aspects"):
        distill(TEXTS, tmp_path / "model", recipe=plan)
    with pytest.raises(InputError, match="already exists"):
        distill(DESCRIBED, tmp_path / "tiny", recipe=plan)
    with pytest.raises(InputError, match="does not have the blocks"):
        distill(TEXTS, tmp_path / "model", recipe=plan, teacher=storykin.load("plain"))
    with pytest.raises(InputError, match="starts from its teacher's weights"):
        distill(TEXTS, tmp_path / "model", recipe=read_plan("pruned").but(steps=1), teacher=storykin.load("large"))
    with pytest.raises(InputError, match="Name one with --teacher"):
        distill(DESCRIBED, tmp_path / "model", recipe=plan.but(keep=0.5))


@pytest.mark.parametrize(("stage", "name"), [("large", "large"), ("small", "small"), ("pruned", "small")])
def test_the_shipped_recipes_describe_the_shipped_models(stage, name):
    plan, recipe = read_plan(stage), storykin.load(name).recipe
    assert (plan.encoder, plan.saved_head) == (recipe.encoder, recipe.head)


@pytest.mark.parametrize(("held", "families", "groups"), [("lighthouse", 0, 1), ("taxi", 0, 1), ("well", 1, 0)])
def test_a_held_out_story_takes_all_that_draws_on_it(held, families, groups):
    corpus = Corpus.gather([Story(text) for text in TEXTS], [FAMILY], [RANKING], [Story(STORIES[held])])
    assert (len(corpus.families), len(corpus.groups)) == (families, groups)
    assert STORIES[held] not in [story.text for story in corpus.stories]


def test_the_losses_match_plain_calculations():
    vectors = torch.nn.functional.normalize(torch.randn(4, 5, generator=torch.Generator().manual_seed(0)))
    score = (10 * vectors @ vectors.T).exp().tolist()
    closest = [[1, 2], [3, 0], [0, 1], [2, 1]]
    terms = [
        -math.log(score[at][pick] / sum(score[at][other] for other in range(4) if other not in (at, *row[:turn])))
        for at, row in enumerate(closest)
        for turn, pick in enumerate(row)
    ]
    assert ranking_loss(vectors, RankedGroup([0, 1, 2, 3], closest)) == pytest.approx(np.mean(terms), rel=1e-4)

    near, far = torch.zeros(2, 4, 4, dtype=torch.bool)
    near[0, 1] = far[0, 2] = far[0, 3] = True
    assert contrast(vectors, near, far, 10) == pytest.approx(-math.log(score[0][1] / sum(score[0][1:])), rel=1e-4)


def test_people_s_names_are_found_swapped_and_made_light():
    texts = ["Then Ilse meets Omar in Paris.", "So Omar leaves Ilse for a wolf, and stays in Paris."]
    names = personal_names(texts)
    assert names == ["Ilse", "Omar"]
    words = NameSwapper(["Ilse", "Omar", "Wen"]).swapped("Ilse sees Ilse in Paris", random.Random(5)).split()
    assert words == ["Wen", "sees", "Wen", "in", "Paris"]
    vocabulary = {word: at for at, word in enumerate(["[CLS]", "the", "ilse", "and", "not", "wolf"])}
    assert token_depths(vocabulary, names, skip_fillers=True).tolist() == [
        FULL,
        SKIPPED,
        LIGHT,
        LIGHT,
        FULL,
        FULL,
    ]
