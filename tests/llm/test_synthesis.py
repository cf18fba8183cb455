from collections import Counter

import pytest

from storykin.errors import InputError
from storykin.llm import Failure
from storykin.llm.ranking import rank_groups
from storykin.llm.synthesis import make_triplets, write_families
from storykin.stories import text_key
from tests.llm.drafts import draft, rankings


@pytest.mark.parametrize(
    ("kind", "counts"),
    [
        ("family", {"setting": 8, "outcome": 8, "order": 8}),
        ("morals", {"setting": 12}),
        ("variants", {"tale": 6}),
    ],
)
def test_each_kind_gives_balanced_triplets_with_true_labels(llm_server, kind, counts):
    llm_server.answer = lambda call: draft(call, kind)
    families = write_families(llm_server.llm(), n=4, kind=kind)
    plot_of = {text: (f.id, plot.role) for f in families for plot in f.plots for text in plot.tellings}
    triplets = make_triplets(families + families[:1] * (kind != "variants"))
    for label in (True, False):
        assert Counter(triplet.fields["kind"] for triplet in triplets if triplet.a_is_closer is label) == counts
    for triplet in triplets:
        anchor, a, b = (plot_of[story.text] for story in triplet.stories)
        assert (a == anchor, b == anchor) == (triplet.a_is_closer, not triplet.a_is_closer)


def test_a_larger_run_pays_only_for_the_new_families(llm_server):
    llm_server.answer = draft
    assert write_families(llm_server.llm(), n=2) == write_families(llm_server.llm(), n=3)[:2]
    assert len(llm_server.calls) == 3
    write_families(llm_server.llm(), n=1, seed=1)
    assert len(llm_server.calls) == 4


def test_the_users_stories_seed_families_in_turn(llm_server):
    llm_server.answer = draft
    families = write_families(llm_server.llm(), ["a fox", "a crow", "a  fox"], n=3)
    assert [family.source for family in families] == [text_key(text) for text in ("a fox", "a crow", "a fox")]
    assert llm_server.calls[1].data["story"] == "a crow"
    assert len({family.id for family in families}) == 3


def test_unsound_families_and_unfair_triplets_are_dropped(llm_server):
    def flawed(call):
        family = draft(call)
        base, decoy, flipped, _ = family["plots"]
        number = len(llm_server.calls)
        if number == 1:
            family["plots"].pop()
        elif number == 2:
            decoy["tellings"][0] = base["tellings"][0].upper()
        else:
            decoy["tellings"] = [f"{text} {'on and on ' * 40}" for text in decoy["tellings"]]
            flipped["tellings"] = [f"{text} not" for text in base["tellings"]]
        return family

    llm_server.answer = flawed
    llm = llm_server.llm()
    families = write_families(llm, n=3)
    assert len(families) == 1 and llm.usage.failures == {Failure.BAD_JSON: 1}
    assert {triplet.fields["kind"] for triplet in make_triplets(families)} == {"order"}


def test_rankings_are_indexed_from_zero(llm_server):
    llm_server.answer = rankings
    (ranking,) = rank_groups([list("abcdef")], llm_server.llm())
    assert ranking.stories == [text_key(text) for text in "abcdef"]
    assert (ranking.closest[0], ranking.closest[5]) == ([1, 2, 3, 4], [0, 1, 2, 3])
    with pytest.raises(InputError, match="at least 5"):
        rank_groups([list("abcd")], llm_server.llm())


@pytest.mark.parametrize("closest", [[1, 2, 3], [1, 1, 2, 3], [1, 2, 3, 6], [0, 1, 2, 3], [1, 2, 3, 4, 5]])
def test_an_impossible_ranking_is_no_answer(llm_server, closest):
    llm_server.answer = lambda call: {"rankings": [{"story": 6, "closest": closest}, *rankings(call)["rankings"][1:]]}
    assert rank_groups([list("abcdef")], llm_server.llm()) == [None]
