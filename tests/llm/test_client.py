import json
import sqlite3
import threading
from contextlib import closing

import pytest

from storykin.errors import InputError
from storykin.llm import LLM, Failure, LLMError, batch, pool
from storykin.llm.store import Store


def test_nothing_is_paid_for_twice(llm_server, ask, monkeypatch):
    llm_server.script = ["refusal"]
    first = ask(llm_server.llm(), "a", "b", "b")
    monkeypatch.setenv("STORYKIN_API_KEY", "another-key")
    again = llm_server.llm(timeout=9, concurrency=3)
    assert ask(again, "a", "b", "b") == first == [Failure.REFUSED, "theme of b", "theme of b"]
    assert len(llm_server.calls) == 2
    assert str(again.usage) == "0 calls, 2 cached; no answer: 1 refused"


def test_whatever_changes_a_reply_changes_its_key(llm_server, ask):
    ask(llm_server.llm(), "a")
    ask(llm_server.llm(temperature=1), "a")
    ask(llm_server.llm(max_output_tokens=99), "a")
    ask(LLM("openai:other", llm_server.url()), "a")
    ask(LLM("openai:test", llm_server.url() + "/other"), "a")
    assert len(llm_server.calls) == 5


def test_outages_are_asked_again_and_bad_replies_on_request(llm_server, ask):
    llm_server.script = ["outage", "cut_off"]
    assert ask(llm_server.llm(), "a", "b") == [Failure.UNAVAILABLE, Failure.CUT_OFF]
    assert ask(llm_server.llm(), "a", "b") == ["theme of a", Failure.CUT_OFF]
    assert ask(llm_server.llm(retry_failed=True), "a", "b") == ["theme of a", "theme of b"]
    assert ask(llm_server.llm(), "b") == ["theme of b"]
    assert len(llm_server.calls) == 4


def test_a_lasting_outage_stops_the_run(llm_server, ask):
    llm_server.answer = lambda call: "outage"
    with pytest.raises(LLMError, match="again later"):
        ask(llm_server.llm(), *map(str, range(50)))
    assert len(llm_server.calls) == 10


def test_the_cap_spans_calls_and_spares_stored_replies(llm_server, ask):
    llm = llm_server.llm(max_calls=2, concurrency=4)
    assert ask(llm, "a") == ["theme of a"]
    assert ask(llm, "b", "c", "a") == ["theme of b", Failure.OVER_CAP, "theme of a"]
    assert len(llm_server.calls) == 2


def test_a_story_over_the_limit_is_not_sent(llm_server, ask):
    assert ask(llm_server.llm(max_input_tokens=500), "word " * 500) == [Failure.TOO_LONG]
    assert not llm_server.calls


def test_concurrency_is_reached_and_not_passed(llm_server, ask):
    together, slots = threading.Barrier(3, timeout=20), threading.Semaphore(3)

    def answer(call):
        if not slots.acquire(blocking=False):
            return "outage"
        together.wait()
        slots.release()
        return llm_server.default_answer(call)

    llm_server.answer = answer
    assert ask(llm_server.llm(concurrency=3), *"abcdef") == [f"theme of {story}" for story in "abcdef"]


def test_a_dry_run_counts_and_sends_nothing(llm_server, ask, tmp_path):
    ask(llm_server.llm(), "a")
    llm = llm_server.llm(dry_run=True, batch_out=tmp_path / "out.jsonl")
    assert ask(llm, "a", "word " * 800, "word " * 800) == ["theme of a", Failure.PENDING, Failure.PENDING]
    assert (llm.usage.calls, llm.usage.cached, llm.usage.planned) == (0, 1, 1)
    assert 1000 < llm.usage.planned_tokens < 1300
    assert len(llm_server.calls) == 1 and llm.is_unfinished and not llm.batch_out.exists()


def test_ctrl_c_keeps_the_replies_under_way(llm_server, ask, monkeypatch):
    started, interrupted = threading.Barrier(3, timeout=20), threading.Event()

    def answer(call):
        started.wait()
        interrupted.wait(20)
        return llm_server.default_answer(call)

    def interrupt(*_):
        started.wait()
        raise KeyboardInterrupt

    llm_server.answer = answer
    monkeypatch.setattr(pool, "tracked", interrupt)
    monkeypatch.setattr(pool.log, "warning", lambda _: interrupted.set())
    with pytest.raises(KeyboardInterrupt):
        ask(llm_server.llm(concurrency=2), *"abcd")
    assert ask(llm_server.llm(dry_run=True), *"abcd") == ["theme of a", "theme of b", *[Failure.PENDING] * 2]


def test_a_newer_or_damaged_store_is_left_as_it_is(llm_server):
    path = Store().path
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    for content, message in [(path.read_bytes(), "newer"), (b"torn" * 500, "damaged")]:
        path.write_bytes(content)
        with pytest.raises(LLMError, match=message):
            llm_server.llm()
        assert path.read_bytes() == content


def test_a_reply_survives_damage_in_mid_run(llm_server, ask):
    path = Store().path

    def answer(call):
        path.write_bytes(b"torn" * 500)
        return llm_server.default_answer(call)

    llm_server.answer = answer
    with pytest.raises(LLMError, match="damaged"):
        ask(llm_server.llm(), "a", "b")
    path.unlink()
    assert ask(llm_server.llm(dry_run=True), "a", "b") == ["theme of a", Failure.PENDING]


def test_batch_files_need_no_network_or_key(llm_server, ask, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    requests = tmp_path / "requests.jsonl"
    assert ask(LLM("openai:test", batch_out=requests), *"abcda") == [Failure.PENDING] * 5
    rows = [json.loads(line) for line in requests.read_text().splitlines()]
    assert len(rows) == len({row["custom_id"] for row in rows}) == 4
    assert (rows[0]["method"], rows[0]["url"]) == ("POST", "/v1/chat/completions")

    llm_server.script = ["outage", "too_long", "refusal"]
    results = llm_server.run_batch(requests, tmp_path / "results.jsonl")
    results.write_text(results.read_text() + '{"custom_id": "x", "error": {"code": "batch_expired"}}\n{"cus')
    llm = LLM("openai:test", batch_in=results, batch_out=requests)
    assert ask(llm, *"abcd") == ["theme of a", Failure.REFUSED, Failure.TOO_LONG, Failure.PENDING]
    assert [json.loads(line) for line in requests.read_text().splitlines()] == rows[3:]

    llm = LLM("openai:test", batch_in=llm_server.run_batch(requests, results), batch_out=requests)
    assert ask(llm, "a", "d") == ["theme of a", "theme of d"]
    assert not llm.is_unfinished and not requests.read_text() and not llm_server.calls


def test_a_batch_holds_no_more_than_the_service_takes(llm_server, ask, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MAX_REQUESTS", 2)
    llm = llm_server.llm(batch_out=tmp_path / "out.jsonl")
    assert ask(llm, *"abc") == [Failure.PENDING] * 3
    assert len(llm.batch_out.read_text().splitlines()) == 2


def test_batch_files_that_are_mixed_up(llm_server, ask, tmp_path, caplog):
    requests, results = tmp_path / "requests.jsonl", tmp_path / "results.jsonl"
    ask(llm_server.llm(batch_out=requests), "a")
    with pytest.raises(InputError, match="not the one sent"):
        llm_server.llm(batch_in=requests)
    with pytest.raises(InputError, match="Cannot read"):
        llm_server.llm(batch_in=results)
    with pytest.raises(InputError, match="holds results"):
        llm_server.llm(batch_in=results, batch_out=results)
    llm = llm_server.llm(batch_in=llm_server.run_batch(requests, results), temperature=1)
    assert ask(llm, "a") == [Failure.PENDING]
    llm.report()
    assert "No batch result fits" in caplog.text
