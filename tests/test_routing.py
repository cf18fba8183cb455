import pytest

from storykin.errors import InputError
from storykin.llm import Judge
from storykin.recipe import Routing
from storykin.routing import Router, comparison_fields
from tests.planted import planted_margins

pytest_plugins = ["tests.llm_server"]

MARGINS = [-0.5, -0.01, 0.4, -0.03, 0.02, 0.3, -0.2, 0.6, 0.1, -0.7]


@pytest.mark.parametrize(
    ("own", "options", "judged"),
    [
        (None, {"threshold": 0.15}, [1, 3, 4, 8]),
        (0.025, {}, [1, 4]),
        (0.025, {"threshold": 0}, []),
        (None, {}, [1, 3, 4]),
        (0.9, {"budget": 0.29}, [1, 4]),
        (None, {"budget": 0.01}, [1]),
        (None, {"budget": 0}, []),
        (0.025, {"budget": 1}, list(range(10))),
    ],
)
def test_only_narrow_margins_go_to_the_judge(llm_server, own, options, judged):
    model, triplets = planted_margins(MARGINS, routing=Routing(threshold=own))
    routed = Router(Judge(llm_server.llm()), **options).compare_all(model, triplets)
    assert [row for row, one in enumerate(routed) if one.decided_by == "judge"] == judged
    assert [one.text_a_is_closer for one in routed] == [row in judged or m > 0 for row, m in enumerate(MARGINS)]
    assert [one.margin for one in routed] == pytest.approx(MARGINS, abs=1e-6)
    assert len(llm_server.calls) == 2 * len(judged)


def test_a_failure_falls_back_and_a_tie_stays_a_tie(llm_server):
    llm_server.answer = lambda call: "refusal"
    model, triplets = planted_margins([-0.1, 0.1, 0])
    same = (triplets[0].anchor, triplets[0].a, triplets[0].a)
    routed = Router(Judge(llm_server.llm()), budget=1).compare_all(model, [*triplets, same])
    assert [one.decided_by for one in routed] == ["fallback", "fallback", "tie", "tie"]
    assert [one.text_a_is_closer for one in routed] == [False, True, False, False]
    assert comparison_fields(routed[0])["judge_failures"] == ["refused", "refused"]
    assert len(llm_server.calls) == 6


@pytest.mark.parametrize("options", [{"threshold": float("nan")}, {"budget": 30}, {"threshold": 1, "budget": 1}])
def test_senseless_rules_are_refused(llm_server, options):
    with pytest.raises(InputError):
        Router(Judge(llm_server.llm()), **options)
