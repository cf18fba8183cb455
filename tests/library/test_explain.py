import itertools
import random

import numpy as np
import pytest

import storykin
from storykin.errors import InputError
from storykin.library.alignment import MAX_PASSAGES, align
from storykin.library.explain import explain
from storykin.model import Model
from storykin.recipe import View
from storykin.sentences import split_sentences
from storykin.stories import Story
from tests.library.fakes import WordEncoder, fake_model
from tests.stories import STORIES


def sentences(*numbers):
    return " ".join(f"Start{n} next{n} middle{n} end{n}." for n in numbers)


def places(explanation):
    return [(pair.a, pair.b) for pair in explanation.pairs]


@pytest.mark.parametrize("seed", range(30))
def test_the_alignment_is_the_best_of_all_that_keep_order(seed):
    chance = np.random.default_rng(seed)
    gains = chance.integers(-4, 4, chance.integers(1, 6, 2)).astype(float)
    best = max(
        gains[list(rows), list(columns)].sum()
        for size in range(min(gains.shape) + 1)
        for rows in itertools.combinations(range(gains.shape[0]), size)
        for columns in itertools.combinations(range(gains.shape[1]), size)
    )
    cells = align(gains)
    assert sum(gains[cell] for cell in cells) == best
    assert all(gains[cell] > 0 for cell in cells)
    assert all(a < c and b < d for (a, b), (c, d) in itertools.pairwise(cells))


def test_added_and_dropped_sentences_are_passed_over(model):
    found = explain(sentences(1, 2, 3, 4), sentences(8, 1, 3, 9, 4), model)
    assert places(found) == [(0, 1), (2, 2), (3, 4)]
    assert [pair.score for pair in found.pairs] == pytest.approx([1, 1, 1], abs=1e-5)


def test_events_in_reverse_order_do_not_correspond(model):
    assert len(explain(sentences(1, 2, 3, 4, 5), sentences(5, 4, 3, 2, 1), model).pairs) == 1


def test_one_sentence_can_match_or_not(model):
    assert places(explain(sentences(1), sentences(1), model)) == [(0, 0)]
    assert places(explain(sentences(1), sentences(2), model)) == []


def test_a_novel_is_read_whole_in_a_bounded_number_of_passages(model):
    novel = sentences(*range(1500))
    found = explain(novel, novel, model)
    assert places(found) == [(at, at) for at in range(MAX_PASSAGES)]
    assert " ".join(found.a.passages) == novel
    assert len(model.encoder.seen) < 2 * MAX_PASSAGES + 30


def test_stored_stories_score_as_in_a_search_and_are_not_embedded_again(library, model):
    library.add([{"id": "a", "title": "First", "text": sentences(1, 2)}, {"id": "b", "text": sentences(1, 3)}])
    model.encoder.seen.clear()
    (hit,), found = library.search(id="a"), library.explain(library.get("a"), library.get("b"))
    assert (found.aspects, found.overlap) == (hit.aspects, hit.overlap)
    assert found.score == pytest.approx(hit.score, abs=1e-5)
    assert (found.a.id, found.a.title, found.b.title) == ("a", "First", None)
    assert sentences(1, 2) not in model.encoder.seen


def test_a_story_with_a_stored_id_and_another_text_is_read_afresh(library):
    library.add([{"id": "a", "text": sentences(1, 2)}])
    assert library.explain(Story(sentences(3, 4), "a"), library.get("a")).score < 0.5


def test_a_model_that_reads_written_aspects_and_has_no_blocks():
    recipe = fake_model(blocks=False).recipe.but(views=(View(select="theme"), View(select="story")))
    story = Story(sentences(1, 2), fields={"theme": "pride falls"})
    found = explain(story, story, Model(recipe, encoder=WordEncoder()))
    assert (found.aspects, places(found)) == ({}, [(0, 0), (1, 1)])


def test_an_empty_story_is_refused(model):
    with pytest.raises(InputError):
        explain("  ", sentences(1), model)


def test_the_real_model_finds_a_retelling_s_sentences_among_others():
    told = split_sentences(STORIES["silenced"])
    padded = split_sentences(STORIES["taxi"] + " " + STORIES["goose"])
    spots = sorted(random.Random(0).sample(range(len(padded) + 4), 4))
    for spot, sentence in zip(spots, told, strict=True):
        padded.insert(spot, sentence)
    found = explain(STORIES["audit"], " ".join(padded), storykin.load(device="cpu"))
    assert {(at, spots[at]) for at in range(3)} <= set(places(found))
