import numpy as np
import pytest

from storykin import Library
from storykin.errors import InputError
from storykin.library.wording import word_overlap
from storykin.llm import Judge
from storykin.space import parse_weights
from tests.library.fakes import BLOCKS, fake_model, tale

QUERY = "greed steals gold and dies"
STORIES = {
    "copy": QUERY,
    "same ending": "greed steals horses then dies",
    "other ending": "greed steals gold and thrives",
    "unrelated": "rain falls on a field",
}


@pytest.fixture
def tales(library):
    library.add({"id": id, "text": text, "tale_title": id.upper()} for id, text in STORIES.items())
    return library


def test_a_hit_carries_its_evidence(tales):
    hits = tales.search(QUERY)
    assert [(hit.id, hit.percentile) for hit in hits] == list(zip(STORIES, [100, 75, 50, 25], strict=True))
    assert [hit.overlap for hit in hits] == [1, 0, pytest.approx(2 / 3, abs=1e-4), 0]
    assert (hits[0].score, hits[0].title, hits[0].text) == (1, "COPY", QUERY)
    assert hits[2].aspects["action"] == 1 > 0.5 > hits[2].aspects["outcome"]


def test_a_search_by_id_leaves_out_only_that_story(tales):
    tales.add([{"id": "twin", "text": QUERY}])
    hits = tales.search(id="copy")
    assert [hit.id for hit in hits] == ["twin", "same ending", "other ending", "unrelated"]
    assert [hit.id for hit in tales.search(QUERY, threshold=1)] == ["copy", "twin"]
    assert [hit.id for hit in tales.search(QUERY, k=1, threshold=1)] == ["copy"]


def test_same_plot_other_ending(tales):
    assert tales.search(QUERY, weights=parse_weights("Action=1, outcome=-1"))[0].id == "other ending"


def test_a_zero_switches_one_aspect_off(tales):
    for hit in tales.search(QUERY, weights={"outcome": 0}):
        rest = sum(share * hit.aspects[name] for name, share in BLOCKS.items() if name != "outcome")
        assert hit.score == pytest.approx(rest / 0.7, abs=1e-5)


def test_search_agrees_with_plain_cosines_under_any_weights_and_filter(library, model, monkeypatch):
    monkeypatch.setattr("storykin.library.table._BATCH_ROWS", 64)
    random, texts = np.random.default_rng(0), [tale(at) for at in range(200)]
    library.add({"id": at, "text": text, "n": at} for at, text in enumerate(texts))
    blocks = model.embed(texts).reshape(200, 4, -1).astype(float)
    blocks /= np.linalg.norm(blocks, axis=2, keepdims=True)
    for query, least in random.integers(200, size=(20, 2)):
        weights = random.uniform(-1, 1, 4)
        scores = (blocks * blocks[query]).sum(axis=2) @ weights / abs(weights).sum()
        best = [row for row in np.argsort(-scores) if row >= least][:10]
        hits = library.search(texts[query], where=f"n >= {least}", weights=dict(zip(BLOCKS, weights, strict=True)))
        assert [int(hit.id) for hit in hits] == best
        assert [hit.score for hit in hits] == pytest.approx(scores[best], abs=1e-5)
        assert [hit.percentile for hit in hits] == [(scores <= scores[row]).sum() / 2 for row in best]
    assert len(library.search(texts[0], threshold=-1)) == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": {"plot": 1}}, "Weigh theme, action, outcome, story"),
        ({"weights": {"theme": float("nan")}}, "finite numbers"),
        ({"weights": dict.fromkeys(BLOCKS, 0)}, "at least one aspect"),
        ({"k": 0}, "1 or more"),
        ({"threshold": 90}, "from -1 to 1"),
        ({"id": "copy"}, "either"),
        ({"text": None, "id": "nobody"}, "no story with the id 'nobody'"),
        ({"text": " "}, "empty"),
    ],
)
def test_a_bad_request_is_named(tales, arguments, message):
    with pytest.raises(InputError, match=message):
        tales.search(**{"text": QUERY} | arguments)


@pytest.mark.parametrize("text", ["", "action", "action=much", "action=1,action=2"])
def test_unreadable_weights_get_an_example(text):
    with pytest.raises(InputError, match="action=1,outcome=-1"):
        parse_weights(text)


def test_a_model_without_blocks_has_no_aspects_to_weigh(tmp_path):
    library = Library(tmp_path, fake_model(blocks=False))
    library.add([QUERY])
    assert library.search(QUERY)[0].aspects == {}
    assert library.search(id=library.search(QUERY)[0].id) == []
    with pytest.raises(InputError, match="no separate aspects"):
        library.search(QUERY, weights={"action": 1})


def test_a_judge_reorders_the_hits_and_its_failure_is_no_score(tales, llm_server):
    def answer(call):
        points = list(STORIES.values()).index(call.data["candidate"])
        return "refusal" if points == 1 else {"reasoning": ""} | dict.fromkeys(("theme", "action", "outcome"), points)

    llm_server.answer = answer
    hits = tales.search(QUERY, judge=Judge(llm_server.llm()))
    expected = [("unrelated", 0.3), ("same ending", None), ("other ending", 0.2), ("copy", 0)]
    assert [(hit.id, hit.judge_score) for hit in hits] == expected


@pytest.mark.parametrize(
    ("a", "b", "overlap"),
    [
        ("The fox ran off.", "Then THE FOX, ran\noff to the woods", 1),
        ("The fox ate the hen.", "The hen ate the fox.", 0),
        ("fox", "a fox ran", 1),
        ("...", "a fox ran", 0),
        ("狐狸吃了鸡", "狐狸吃了鱼", 2 / 3),
    ],
)
def test_word_overlap(a, b, overlap):
    assert word_overlap(a, b) == word_overlap(b, a) == overlap
