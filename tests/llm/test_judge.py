from itertools import product

import pytest

from storykin.llm import Failure, Judge, Verdict
from storykin.stories import Story, Triplet

ANCHOR, NEAR, FAR = Story("the fox lies and wins"), Story("the cat lies and wins"), Story("rain fell")
TRIPLET = Triplet(ANCHOR, NEAR, FAR)


def vote(closer):
    return {"reasoning": "", "closer": closer}


def test_two_votes_that_agree_settle_it_whichever_story_is_a(llm_server):
    verdicts = Judge(llm_server.llm()).decide([TRIPLET, Triplet(ANCHOR, FAR, NEAR), Triplet(ANCHOR, FAR, FAR)])
    assert verdicts == [Verdict(True, (True, True)), Verdict(False, (False, False)), Verdict()]
    assert sorted(call.data["story_a"] for call in llm_server.calls) == [FAR.text, NEAR.text]
    schema = llm_server.calls[0].body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["reasoning", "closer"]


def test_a_taste_for_first_place_favours_neither_side(llm_server):
    llm_server.answer = lambda call: vote("A")
    one, mirrored = Judge(llm_server.llm()).decide([TRIPLET, Triplet(ANCHOR, FAR, NEAR)])
    assert {one.a_is_closer, mirrored.a_is_closer} == {True, False}
    assert len(one.votes) == len(llm_server.calls) == 3


@pytest.mark.parametrize("votes", [1, 2, 3, 4])
def test_stopping_early_gives_the_verdict_of_a_full_count(llm_server, votes):
    plans = list(product("abx", repeat=votes))
    left = {"".join(plan): list(plan) for plan in plans}

    def answer(call):
        choice = left[call.data["anchor"]].pop(0)
        return "refusal" if choice == "x" else vote("A" if call.data["story_a"] == choice else "B")

    def outcome(plan):
        return True if plan.count("a") > votes / 2 else False if plan.count("b") > votes / 2 else None

    llm_server.answer = answer
    verdicts = Judge(llm_server.llm(), votes).decide([(anchor, "a", "b") for anchor in left])
    assert [verdict.a_is_closer for verdict in verdicts] == [outcome(plan) for plan in plans]
    for plan, verdict in zip(plans, verdicts, strict=True):
        asked = len(verdict.votes) + len(verdict.failures)
        assert verdict.failures == (Failure.REFUSED,) * plan[:asked].count("x")
        # No vote is asked for once there is a majority.
        assert outcome(plan[: asked - 1]) is None


def test_batches_ask_for_a_third_vote_only_after_a_split(llm_server, tmp_path):
    triplets = [TRIPLET, Triplet(Story("a tie"), NEAR, FAR)]
    requests, results, sizes = tmp_path / "requests.jsonl", [], []
    for number in range(3):
        verdicts = Judge(llm_server.llm(batch_out=requests, batch_in=results)).decide(triplets)
        sizes.append(len(requests.read_text().splitlines()))
        results = [llm_server.run_batch(requests, tmp_path / f"results{number}.jsonl")]
    assert sizes == [4, 1, 0]
    assert [len(verdict.votes) for verdict in verdicts] == [2, 3]
    assert not llm_server.calls


def test_the_cap_is_no_vote(llm_server):
    (verdict,) = Judge(llm_server.llm(max_calls=1)).decide([TRIPLET])
    assert (verdict.a_is_closer, verdict.votes, set(verdict.failures)) == (None, (True,), {Failure.OVER_CAP})


def test_scores(llm_server):
    scores = {"reasoning": "", "theme": 10, "action": 5, "outcome": 0}
    llm_server.script = [scores, "blocked", scores | {"theme": 11}, scores | {"theme": 0, "action": 0}]
    assert Judge(llm_server.llm()).score(ANCHOR, [NEAR, "b", "c", "d"]) == [0.5, None, None, 0.0]
