import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, as_stories, as_triplets, read_stories
from storykin.stories import Story, Triplet

TEXTS = ["A king dies.", "A fox lies.", "A girl flies."]


@pytest.mark.parametrize(
    "make",
    [
        iter,
        np.array,
        pa.array,
        lambda texts: pa.chunked_array([texts]),
        lambda texts: pa.table({"Plot": texts}),
        lambda texts: pa.record_batch({"Plot": texts}),
        lambda texts: pd.Series(texts, index=[7, 0, 3]),
        lambda texts: pd.DataFrame({"Plot": texts}, index=[7, 0, 3]),
        lambda texts: [texts[0], Story(texts[1]), {"text": texts[2]}],
    ],
)
def test_any_collection_gives_stories_in_positional_order(make):
    assert as_stories(make(TEXTS)) == [Story(text) for text in TEXTS]


def test_every_bad_item_is_named():
    items = ["A king dies.", None, float("nan"), "", "  ", 42, pd.NA, Story("")]
    with pytest.raises(InputError) as raised:
        as_stories(items)
    assert re.findall(r"position (\d)", str(raised.value)) == list("1234567")
    assert as_stories(items, ReadOptions(skip_bad=True)) == [Story("A king dies.")]


@pytest.mark.parametrize("one", ["A king dies.", {"text": "A king dies."}, Story("A king dies.")])
def test_a_single_story_is_not_iterated(one):
    with pytest.raises(InputError, match="Put it in a list"):
        as_stories(one)


def test_a_frames_values_become_json_values():
    frame = pd.DataFrame({"id": [333, None], "text": TEXTS[:2], 0: pd.to_datetime(["2012-12-20", None])})
    assert as_stories(frame) == [
        Story(TEXTS[0], "333", {"0": "2012-12-20T00:00:00"}),
        Story(TEXTS[1], None, {"0": None}),
    ]


def test_rows_pass_through(saved):
    rows = read_stories(saved("a.csv", "id,text,year\n1,A tale.,1950"))
    assert as_stories(rows) == list(rows)


def test_triplets_in_every_shape():
    expected = Triplet(*map(Story, TEXTS), False)
    row = dict(zip(["anchor_text", "text_a", "text_b", "text_a_is_closer"], [*TEXTS, np.False_], strict=True))
    assert as_triplets([expected, row, (*TEXTS, "B")], labelled=True) == [expected] * 3
    assert as_triplets(pd.DataFrame([row])) == [expected]
    assert as_triplets([tuple(TEXTS)])[0].a_is_closer is None


def test_bad_triplets_are_named():
    with pytest.raises(InputError, match=r"0: text_a_is_closer is empty.*1: text_b is missing.*2: not a triplet"):
        as_triplets([tuple(TEXTS), ("A.", "B.", None, True), "abc"], labelled=True)
