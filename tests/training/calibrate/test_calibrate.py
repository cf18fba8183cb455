from xml.etree import ElementTree

import numpy as np
import pytest

import storykin
from storykin.errors import StorykinError
from storykin.evaluation import evaluate
from storykin.llm import Judge
from storykin.recipe import Routing, Step, View
from storykin.routing import Router
from storykin.stories import Story, Triplet
from storykin.training.calibrate import calibrate, calibrate_unlabelled
from tests.planted import planted_margins, planted_model, unit_rows

pytest_plugins = ["tests.llm_server"]

COUNT = 60
TEXTS = [f"tale {at}" for at in range(3 * COUNT)]
TRIPLETS = [(*TEXTS[at : at + 3], True) for at in range(0, 3 * COUNT, 3)]


def noise(width, seed=0):
    return np.random.default_rng(seed).normal(size=(3 * COUNT, width))


def signal(width, seed=1):
    """Vectors in which each anchor is like its story A."""
    vectors = noise(width, seed)
    vectors[1::3] += vectors[::3]
    return vectors


def table(vectors):
    return dict(zip(TEXTS, vectors, strict=True))


def test_a_dominant_nuisance_is_removed_and_the_threshold_forgotten():
    vectors = signal(24) + 3 * noise(1) @ np.ones((1, 24)) + 2 * np.resize([1, -1], 24)
    model = planted_model(table(vectors), routing=Routing(threshold=0.1))
    result = calibrate(model, TRIPLETS)
    figures = result.figures()["ablation"]
    assert "P" in result.kept
    assert figures[0]["cross_validated"] == evaluate(model, TRIPLETS).accuracy < 0.75
    assert figures[-1]["fitted"] == evaluate(result.model, TRIPLETS).accuracy
    assert figures[-1]["cross_validated"] > 0.9
    assert result.model.recipe.routing.threshold is None


def test_a_fit_to_noise_looks_good_only_where_it_was_fitted_and_is_seldom_kept():
    untouched = 0
    for seed in range(4):
        model = planted_model(table(noise(100, seed)), routing=Routing(threshold=0.1))
        result = calibrate(model, TRIPLETS, k=1, alpha=0.01)
        scaled = result.figures()["ablation"][-2]
        assert scaled["fitted"] > scaled["cross_validated"] + 0.2
        untouched += (result.model.fingerprint, result.model.recipe.routing.threshold) == (
            model.fingerprint,
            0.1,
        )
    assert untouched >= 3


def test_blocks_are_weighed_and_kept_apart():
    vectors = np.hstack([noise(12), signal(12)])
    model = planted_model(table(vectors), {"theme": 1, "action": 1})
    fitted = calibrate(model, TRIPLETS, keep_all=True, k=2, alpha=0.1).model
    assert fitted.block_weights["action"] > 0.8
    assert [step.kind for step in fitted.recipe.space] == ["mean-direction", "top-components", "diagonal"]
    model.encoder.table["other theme"] = np.hstack([vectors[5, :12], vectors[0, 12:]])
    first, second = fitted.embed([TEXTS[0], "other theme"])
    assert first[12:] == pytest.approx(second[12:], abs=1e-6)
    assert (first[12:] ** 2).sum() == pytest.approx(fitted.block_weights["action"], abs=1e-6)


@pytest.mark.parametrize("takes_instructions", [True, False])
def test_views_get_their_best_instruction_and_equation_1(takes_instructions):
    best, stories, themes = "Classify narrative abstract themes", signal(16), signal(16, 2) + noise(16, 3)
    instructed = signal(16, 4) + 3 * np.repeat(noise(16, 5)[::3], 3, axis=0) * np.resize([1, 1, 0], (180,))[:, None]
    lookup = table(stories) | {f"on {text}": row for text, row in table(themes).items()}
    lookup |= {(f"on {text}", best): row for text, row in table(instructed).items()}
    views = (View(), View(select="theme"))
    model = planted_model(lookup, views=views, view_weights="margin", space=(Step(kind="centre"),))
    model.encoder.takes_instructions = takes_instructions
    triplets = [Triplet(*(Story(text, None, {"theme": f"on {text}"}) for text in row[:3]), True) for row in TRIPLETS]
    result = calibrate(model, triplets, keep_all=True)
    means = []
    for vectors in map(unit_rows, (stories, instructed if takes_instructions else themes)):
        means.append(np.mean([q @ a - q @ b for q, a, b in vectors.reshape(COUNT, 3, -1)]))
    assert [view.weight for view in result.model.recipe.views] == pytest.approx(np.divide(means, sum(means)), abs=1e-6)
    assert result.model.recipe.views[1].instruction == (best if takes_instructions else None)
    assert len(result.instructions) == (12 if takes_instructions else 0)
    assert len(model.encoder.seen) == len(TEXTS) * (12 if takes_instructions else 2)


def test_stories_alone_give_ubses_debiasing():
    x = unit_rows(noise(16) + 1)
    direction = unit_rows(x.mean(axis=0))
    y = unit_rows(x - np.outer(x @ direction, direction))
    top = np.linalg.svd(y - y.mean(axis=0))[2][:2]
    fitted = calibrate_unlabelled(planted_model(table(x)), TEXTS, k=2).model
    assert fitted.embed(TEXTS) == pytest.approx(unit_rows(y - y @ top.T @ top), abs=1e-4)


def test_too_few_stories_alone_are_refused_and_copies_do_not_count():
    with pytest.raises(StorykinError, match="needs 100 different stories or more, and has 99"):
        calibrate_unlabelled(planted_model(table(noise(16))), TEXTS[:99] * 2)


def test_ynu_b_gets_all_but_the_top_and_loads_again(llm_server, tmp_path):
    model = storykin.load("ynu-b", base_url=llm_server.url("gemini"))
    calibrate_unlabelled(model, TEXTS).save(tmp_path / "fitted")
    prefix = "Represent this narrative story for similarity comparison: "
    x = unit_rows(np.array([llm_server.vector(prefix + text, 768) for text in TEXTS]))
    x -= x.mean(axis=0)
    top = np.linalg.svd(x, full_matrices=False)[2][0]
    vectors = storykin.load(tmp_path / "fitted").embed(TEXTS)
    assert vectors == pytest.approx(unit_rows(x - np.outer(x @ top, top)), abs=1e-4)


def test_a_fitted_model_keeps_its_steps_when_it_is_calibrated_again():
    once = calibrate_unlabelled(planted_model(table(noise(16))), TEXTS).model
    twice = calibrate(once, TRIPLETS, keep_all=True, k=1, alpha=1).model
    assert (len(twice.recipe.space), twice.name) == (5, "planted-calibrated")
    assert (twice.arrays["space.1"] == once.arrays["space.1"]).all()


def test_four_clusters_are_enough_for_five_folds():
    triplets = [(TEXTS[at % 4], TEXTS[10 + at], TEXTS[30 + at], True) for at in range(12)]
    assert calibrate(planted_model(table(noise(16))), triplets).figures()["ablation"][-1]["n"] == 12


# The model is wrong on its ten narrowest margins, and the judge is always right.
MARGINS = [(-1 if at <= 10 else 1) * at / 1000 for at in range(1, 51)]


def test_the_threshold_is_the_cheapest_of_the_most_accurate(llm_server, tmp_path):
    model, triplets = planted_margins(MARGINS)
    judge = Judge(llm_server.llm(), votes=1)
    result = calibrate(model, triplets, judge=judge)
    assert result.routing.best == pytest.approx((0.0105, 0.2, 1), abs=1e-6)
    assert [point.accuracy for point in result.routing.curve[:12]] == [min(40 + at, 50) / 50 for at in range(12)]
    # Without its own fold, the widest of the ten is not seen to need the judge.
    assert result.routing.held_out_correct.sum() == 49
    assert result.model.fingerprint == model.fingerprint
    routed = evaluate(result.model, triplets, router=Router(judge))
    assert (routed.accuracy, routed.figures()["decided_by"]["judge"], len(llm_server.calls)) == (1, 10, 50)
    result.save(tmp_path / "routed")
    line = ElementTree.parse(tmp_path / "routed" / "routing.svg").find("{*}polyline")
    assert len(line.get("points").split()) == 51


def test_a_budget_caps_the_search_and_its_calls(llm_server):
    result = calibrate(*planted_margins(MARGINS), judge=Judge(llm_server.llm(), votes=1), budget=0.1)
    assert (result.routing.best.share, result.routing.best.accuracy, len(llm_server.calls)) == (0.1, 0.9, 5)


def test_no_threshold_is_fitted_to_answers_that_never_came(llm_server):
    with pytest.raises(StorykinError, match="cap on calls"):
        calibrate(*planted_margins(MARGINS), judge=Judge(llm_server.llm(max_calls=3)))
    llm_server.answer = lambda call: "refusal"
    with pytest.raises(StorykinError, match="no verdict"):
        calibrate(*planted_margins(MARGINS), judge=Judge(llm_server.llm(), votes=1))
