import numpy as np
import pytest

from storykin.errors import InputError
from storykin.reading import as_stories, as_triplets
from storykin.training.calibrate.examples import ALL_FOLDS, from_groups, from_triplets


def texts(examples, rows):
    return {" ".join(examples.stories[at].text.split()) for at in examples.triplets[rows].ravel()}


@pytest.mark.parametrize("stories", [150, 400, 2000])
def test_no_fit_sees_a_story_of_the_fold_that_tests_it(stories):
    chance = np.random.default_rng(stories)
    rows = [[f"tale{' ' * chance.integers(1, 3)}{at}" for at in chance.permutation(stories)[:3]] for _ in range(100)]
    examples = from_triplets(as_triplets([(*row, True) for row in rows]))
    for fold in ALL_FOLDS:
        assert 10 <= len(examples.held_out(fold)) <= 30
        assert not texts(examples, examples.within(ALL_FOLDS - {fold})) & texts(examples, examples.held_out(fold))


def test_linked_triplets_share_a_fold_and_put_the_closer_story_first():
    examples = from_triplets(as_triplets([(f"q{at // 4}", f"a{at}", f"b{at}", at % 2 == 0) for at in range(40)]))
    assert (examples.folds.reshape(10, 4) == examples.folds[::4, None]).all()
    assert [one.a.text for one in examples.as_triplets()[:2]] == ["a0", "b1"]


def test_one_anchor_for_every_triplet_cannot_be_cross_validated():
    with pytest.raises(InputError, match="share so many stories"):
        from_triplets(as_triplets([("q", f"a{at}", f"b{at}", True) for at in range(40)]))


@pytest.mark.parametrize(("groups", "size"), [(10, 2), (2, 10), (3, 25), (17, 3)])
def test_groups_give_triplets_in_folds_that_share_no_story(groups, size):
    stories = as_stories([{"text": f"tale {at}", "type": at % groups} for at in range(groups * size)])
    examples = from_groups(stories, "type")
    for one in examples.as_triplets():
        assert one.anchor != one.a
        assert one.anchor.fields["type"] == one.a.fields["type"] != one.b.fields["type"]
    assert all(len(examples.within(frozenset([fold]))) == len(examples.held_out(fold)) > 0 for fold in ALL_FOLDS)
