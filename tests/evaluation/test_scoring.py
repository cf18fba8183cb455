import numpy as np
import pytest

from storykin.errors import InputError
from storykin.evaluation import GivenVectors, Jaccard, evaluate, evaluate_retrieval, paired_test, scoring
from tests.planted import planted_margins, planted_model, unit_rows

VECTORS = np.random.default_rng(0).normal(size=(30, 8))
TEXTS = [f"story {number}" for number in range(30)]
TABLE = dict(zip(TEXTS, VECTORS, strict=True))
ROWS = np.array([np.random.default_rng(seed).permutation(30)[:3] for seed in range(50)])
LABELS = np.arange(50) % 3 == 0
TRIPLETS = [(*(TEXTS[at] for at in row), bool(label)) for row, label in zip(ROWS, LABELS, strict=True)]


def margins(vectors):
    cosines = unit_rows(vectors) @ unit_rows(vectors).T
    return np.array([cosines[q, a] - cosines[q, b] for q, a, b in ROWS]) * np.where(LABELS, 1, -1)


def test_accuracy_and_d_with_each_story_embedded_once():
    model = planted_model(TABLE)
    result, expected = evaluate(model, TRIPLETS), margins(VECTORS)
    assert (result.n, result.accuracy) == (50, (expected > 0).mean())
    assert result.d == pytest.approx(expected.mean() / expected.std(ddof=1), abs=1e-5)
    assert sorted(model.encoder.seen) == sorted(set(model.encoder.seen))


@pytest.mark.parametrize(
    ("weights", "shares"),
    [({"action": 1}, (0, 1)), ({"action": 0}, (1, 0)), ({"theme": 3, "action": -1}, (0.75, -0.25))],
)
def test_weights_score_blocks(weights, shares):
    result = evaluate(planted_model(TABLE, {"theme": 0.9, "action": 0.1}), TRIPLETS, weights=weights)
    expected = shares[0] * margins(VECTORS[:, :4]) + shares[1] * margins(VECTORS[:, 4:])
    assert result.signed_margins == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("weights", [{"mood": 1}, {"theme": float("nan")}, {"theme": 0, "action": 0}])
def test_bad_weights_are_refused_before_any_embedding(weights):
    model = planted_model(TABLE, {"theme": 1, "action": 1})
    for system in (model, Jaccard()):
        with pytest.raises(InputError, match="aspect"):
            evaluate(system, TRIPLETS, weights=weights)
    assert not model.encoder.seen


def test_jaccard_and_a_tie_that_counts_as_b():
    triplets = [("A fox ran", "a fox sat down", "a hen", True), ("x", "y", "z", True), ("x", "y", "z", False)]
    result = evaluate(Jaccard(), triplets)
    assert result.signed_margins == pytest.approx([2 / 5 - 1 / 4, 0, 0])
    assert result.correct.tolist() == [True, False, True]
    assert result.figures()["decided_by"] == {"embedding": 1, "tie": 2}


def test_given_vectors_are_matched_by_text_whatever_their_order_spacing_and_scale(tmp_path):
    np.save(tmp_path / "b.npy", VECTORS[::-1] * 1e-20)
    system = GivenVectors(tmp_path / "b.npy", [text.replace(" ", "\n") for text in TEXTS[::-1]])
    assert evaluate(system, TRIPLETS).signed_margins == pytest.approx(margins(VECTORS), abs=1e-6)
    with pytest.raises(InputError, match="has no vector for"):
        evaluate(GivenVectors(VECTORS[:9], TEXTS[:9]), TRIPLETS)


@pytest.mark.parametrize(
    "array",
    [VECTORS[:-1], VECTORS[:, 0], VECTORS * np.nan, VECTORS * 0, VECTORS.astype(object), VECTORS.astype(str)],
)
def test_unusable_vectors_are_refused(tmp_path, array):
    np.save(tmp_path / "b.npy", array)
    with pytest.raises(InputError, match=r"b\.npy"):
        GivenVectors(tmp_path / "b.npy", TEXTS)


def test_breakdown_and_paired_test():
    model, triplets = planted_margins([0.2, -0.1, -0.3, 0.4])
    rows = [one.as_row() | {"Kind": kind} for one, kind in zip(triplets, ["x", "x", None, 7.0], strict=True)]
    result = evaluate(model, rows)
    assert {name: part.accuracy for name, part in result.by("kind").items()} == {
        "(blank)": 0,
        "7": 1,
        "x": 0.5,
    }
    test = paired_test(evaluate(Jaccard(), rows), result)
    assert (test.wins, test.losses, test.difference, test.p) == (2, 0, 0.5, pytest.approx(0.5))


def test_retrieval_in_blocks_agrees_with_sorting(monkeypatch):
    monkeypatch.setattr(scoring, "_SCORES_AT_ONCE", 100)
    groups = [*(str(number % 5) for number in range(27)), "alone", None, ""]
    stories = [{"text": text, "type": group} for text, group in zip(TEXTS, groups, strict=True)]
    cosines = unit_rows(VECTORS) @ unit_rows(VECTORS).T
    ranks = [[groups[at] for at in np.argsort(-cosines[q])[1:]].index(groups[q]) + 1 for q in range(27)]
    result = evaluate_retrieval(planted_model(TABLE), [*stories, stories[0]], "type")
    assert result.ranks.tolist() == ranks
    assert (result.p_at_1, result.mrr) == pytest.approx((ranks.count(1) / 27, sum(1 / r for r in ranks) / 27))


def test_a_system_that_ties_everything_retrieves_nothing():
    stories = [{"text": text, "type": at // 2} for at, text in enumerate(TEXTS)]
    assert evaluate_retrieval(GivenVectors(np.ones((30, 4)), TEXTS), stories, "type").p_at_1 == 0
