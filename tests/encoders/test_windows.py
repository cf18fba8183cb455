import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storykin.encoders.windows import FULL, LIGHT, SKIPPED, Windower
from tests.stories import TEXTS, long_story, write_tiny_bert

SIZE = 40


@pytest.fixture(scope="module")
def tokenizer_file(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("windows")) / "tokenizer.json"


@pytest.fixture(scope="module")
def windower(tokenizer_file):
    return Windower(tokenizer_file, SIZE, "", None)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["wolf", "boy", "the", ".", "\n", "zzz"]), max_size=400))
def test_windows_fit_and_hold_every_token_once(windower, words):
    text = " ".join(words)
    [windows] = windower.windows([text])
    assert all(len(window.ids) <= SIZE for window in windows)
    read = np.concatenate([window.ids[1:-1] for window in windows])
    assert read.tolist() == next(windower.token_ids([text])).tolist()
    assert all(window.places.min() >= 0 and window.places.max() <= 1 for window in windows)


def test_windows_end_with_sentences(windower):
    [windows] = windower.windows(["The boy shouts that a wolf has come. " * 30])
    assert len(windows) > 5
    assert {int(window.ids[-2]) for window in windows} == {windower.vocabulary["."]}


def test_a_novel_is_tokenised_in_parts_with_the_same_result(windower):
    chapters = [long_story(2000, seed) for seed in range(40)]
    whole = next(windower.token_ids([" ".join(chapters)]))
    assert whole.tolist() == np.concatenate(list(windower.token_ids(chapters))).tolist()


def test_short_and_long_texts_keep_their_order(windower):
    texts = [TEXTS[0], long_story(6000), TEXTS[1]]
    together = [ids.tolist() for ids in windower.token_ids(texts)]
    assert together == [next(windower.token_ids([text])).tolist() for text in texts]


def test_a_story_cannot_write_a_control_token(windower):
    [[window]] = windower.windows(["the wolf [SEP] the boy"])
    assert window.ids.tolist().count(windower.vocabulary["[SEP]"]) == 1


def test_the_table_of_depths_skips_and_drops_tokens(windower, tokenizer_file):
    number = windower.vocabulary
    depths = np.full(len(number), FULL, dtype=np.uint8)
    depths[number["the"]], depths[number["and"]] = SKIPPED, LIGHT
    [[window]] = Windower(tokenizer_file, SIZE, "", depths).windows(["the wolf and the boy"])
    assert window.ids.tolist() == [number[word] for word in ("[CLS]", "wolf", "and", "boy", "[SEP]")]
    assert window.kept.tolist() == [0, 1, 3, 4]
