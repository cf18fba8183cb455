from random import Random

import numpy as np
import pytest

from storykin.encoders.hosted import HostedEncoder, open_hosted, split_windows
from storykin.errors import StorykinError
from storykin.llm.service import Service
from storykin.recipe import EncoderSpec

pytest_plugins = ["tests.llm_server"]
both_vendors = pytest.mark.parametrize("vendor", ["openai", "gemini"])


def encoder(server, vendor, model="test", retries=0, **options):
    return HostedEncoder(Service(f"{vendor}:{model}", server.url(vendor), retries=retries), **options)


def unit(vector):
    return np.divide(vector, np.linalg.norm(vector))


@both_vendors
def test_vectors_come_in_order_and_are_paid_for_once(llm_server, vendor):
    texts = [f"story {number % 120}" for number in range(130)]
    vectors = encoder(llm_server, vendor).encode(texts)
    np.testing.assert_allclose(vectors, [unit(llm_server.vector(text)) for text in texts], atol=1e-6)
    assert vectors.dtype == np.float32
    assert np.array_equal(encoder(llm_server, vendor).encode(texts[7:8]), vectors[7:8])
    assert sorted(len(call.texts) for call in llm_server.calls) == [20, 100]


def test_gemini_gets_its_task_its_dimensions_and_the_instruction(llm_server):
    for model in ("gemini-embedding-001", "gemini-embedding-2"):
        spec = EncoderSpec(id=f"gemini:{model}", dimensions=768, task_type="SEMANTIC_SIMILARITY")
        assert open_hosted(spec).encode(["a", "b"], "Represent it").shape == (2, 768)
    first, second = llm_server.calls
    assert first.texts == ["Represent it: a", "Represent it: b"]
    assert second.texts == [f"task: sentence similarity | query: {text}" for text in first.texts]
    assert [call.body["requests"][0].get("taskType") for call in (first, second)] == [
        "SEMANTIC_SIMILARITY",
        None,
    ]


def test_dimensions_are_part_of_the_key(llm_server):
    assert [encoder(llm_server, "openai", dimensions=size).encode(["a"]).shape[1] for size in (4, 6)] == [
        4,
        6,
    ]
    assert llm_server.calls[0].body["encoding_format"] == "float"


@both_vendors
def test_a_long_story_is_the_weighted_mean_of_its_windows(llm_server, vendor):
    story = " ".join(f"On day {number} the fox ran on." for number in range(150))
    (vector,) = encoder(llm_server, vendor).encode([story])
    windows = llm_server.calls[0].texts
    assert len(windows) > 2 and " ".join(windows) == story and all(text.endswith("on.") for text in windows)
    expected = unit(sum(len(text) * unit(llm_server.vector(text)) for text in windows))
    np.testing.assert_allclose(vector, expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_windows_fit_and_lose_nothing(seed):
    random = Random(seed)
    pieces = random.sample(["a", " ", ".", "\n", "7", "é", "語", "😀"], 3)
    text = "x" + "".join(random.choices(pieces, k=2000))
    windows = split_windows(text, 40)
    assert "".join("".join(windows).split()) == "".join(text.split())
    assert all(len(window.replace("a", "").replace(" ", "").encode()) <= 40 for window in windows)


@both_vendors
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("merged", "one vector"),
        ("zeros", "empty"),
        ("wrong_key", "rejected the key"),
        ("outage", "again later"),
    ],
)
def test_a_fault_stops_the_run_and_stores_nothing(llm_server, vendor, fault, message):
    llm_server.script = [fault]
    with pytest.raises(StorykinError, match=message):
        encoder(llm_server, vendor).encode(["a", "b"])
    encoder(llm_server, vendor).encode(["a", "b"])
    assert llm_server.calls[1].texts == ["a", "b"]


def test_a_rate_limit_is_retried(llm_server):
    llm_server.script = ["rate_limit"]
    assert encoder(llm_server, "openai", retries=1).encode(["a"]).shape == (1, 8)
