import pytest

from storykin.errors import InputError
from storykin.llm import extract_aspects
from storykin.stories import Story

WRITTEN = {"theme": "greed", "action": "he grabs", "outcome": "he loses"}


def test_rows_keep_their_place_and_what_they_carry(llm_server):
    llm_server.script = ["refusal"]
    stories = [Story("x", "1"), Story("y", "2", WRITTEN), Story("z", "3", {"theme": "mine", "year": 1900})]
    refused, carried, partial = extract_aspects(stories, llm_server.llm())
    assert refused == Story("x", "1", dict.fromkeys(WRITTEN) | {"aspects_failure": "refused"})
    assert carried == stories[1]
    assert partial.fields == {
        "theme": "mine",
        "year": 1900,
        "action": "action of z",
        "outcome": "outcome of z",
    }
    assert len(llm_server.calls) == 2

    (mended,) = extract_aspects([refused], llm_server.llm(retry_failed=True))
    assert mended.fields == {name: f"{name} of x" for name in WRITTEN}


def test_an_llm_is_needed_only_for_what_is_missing():
    assert extract_aspects([Story("y", fields=WRITTEN)], None) == [Story("y", fields=WRITTEN)]
    with pytest.raises(InputError, match="1 of 1 stories lack"):
        extract_aspects(["y"], None)
