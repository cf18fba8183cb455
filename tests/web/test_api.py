import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import httpx
import pytest
from fastapi.testclient import TestClient

from storykin import Library, web
from storykin.web.guards import MAX_REQUEST_BYTES
from tests.browser import AWKWARD_ROWS
from tests.library.fakes import fake_model, tale
from tests.stories import STORIES, TEXTS

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client(address):
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        yield client


def as_json(result):
    return json.loads(json.dumps(result, default=asdict))


def test_search_is_the_library_s(client, library):
    weights = {"action": 1, "outcome": -1}
    where = ["year > 1900", {"column": "setting", "operator": "in", "value": ["sea", "city"]}]
    hits = client.post("/api/search", json={"id": "wolf", "k": 3, "weights": weights, "where": where}).json()
    wanted = library.search(id="wolf", k=3, weights=weights, where="year > 1900 and setting in (sea, city)")
    assert (len(hits), hits) == (3, as_json(wanted))
    assert len(client.post("/api/search", json={"text": TEXTS[0], "threshold": -1}).json()) == len(library)


def test_fifty_clients_at_once_each_get_their_own_answer(client, library):
    def question(n):
        text, other = f"{n} years passed. {TEXTS[n % 12]}", list(STORIES)[n % 11]
        if n % 5 == 0:
            return (
                "explain",
                {"a": {"text": text}, "b": {"id": other}},
                library.explain(text, library.get(other)),
            )
        if n % 5 == 1:
            texts = {"anchor_text": text, "text_a": STORIES[other], "text_b": TEXTS[11]}
            return "compare", texts, library.model.compare(*texts.values())
        return "search", {"text": text, "k": n}, library.search(text, n)

    questions, start = [question(n) for n in range(50)], threading.Barrier(50)

    def ask(asked):
        start.wait()
        return client.post(f"/api/{asked[0]}", json=asked[1]).json()

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(ask, questions)) == [as_json(answer) for _, _, answer in questions]


@pytest.mark.parametrize("row", AWKWARD_ROWS)
def test_awkward_text_is_only_data(client, row):
    where = [{"column": "<i>by</i>", "operator": "=", "value": row["title"]}]
    listing = client.post("/api/stories", json={"where": where}).json()
    story = client.get("/api/story", params={"id": row["id"]}).json()
    assert listing == {"total": 1, "stories": [story]}
    assert story["text"] == row["text"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{}", 422, "either text or id"),
        ('{"text": "A tale.", "id": "wolf"}', 422, "either text or id"),
        ('{"id": "wolf", "wieghts": {}}', 422, "wieghts"),
        ('{"id": "wolf", "k": 0}', 422, "body.k"),
        ('{"id": "wolf", "weights": {"theme": NaN}}', 422, "finite"),
        ('{"id": "wolf", "where": [{"column": "year"}]}', 422, "operator"),
        ('{"text": "\\ud800"}', 422, "text"),
        ('{"id": ', 422, "JSON"),
        ('{"text": "  "}', 400, "empty"),
        ('{"id": "nobody"}', 400, "nobody"),
        ('{"id": "wolf", "where": "region = Alps"}', 400, "region"),
        ('{"id": "wolf", "weights": {"mood": 1}}', 400, "mood"),
    ],
)
def test_a_mistake_gets_one_line(client, body, status, words):
    answer = client.post("/api/search", content=body, headers=JSON)
    assert answer.status_code == status
    assert words in answer.json()["detail"]


@pytest.mark.parametrize("path", ["/", "/map", "/api/library"])
def test_only_loopback_names_are_served(client, path):
    assert client.get(path, headers={"Host": "stories.example"}).status_code == 400
    assert client.get(path, headers={"Host": "localhost:9000"}).status_code == 200


def test_other_sites_cannot_post(client, address):
    def status(origin):
        return client.post("/api/search", json={"id": "wolf"}, headers={"Origin": origin}).status_code

    assert [*map(status, ["http://stories.example", "null", "http://127.0.0.1:1", address])] == [
        403,
        403,
        403,
        200,
    ]


@pytest.mark.parametrize("chunked", [False, True])
def test_requests_are_limited_in_size(client, chunked):
    def status(size):
        body = b'{"id": "wolf"}'.ljust(size)
        return client.post("/api/search", content=iter([body]) if chunked else body, headers=JSON).status_code

    assert (status(MAX_REQUEST_BYTES), status(MAX_REQUEST_BYTES + 1)) == (200, 413)


def test_the_page_may_load_only_its_own_files(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "allow-same-origin" not in client.get("/map").headers["content-security-policy"]
    assert {client.get(path).status_code for path in ["/docs", "/redoc", "/static/app.py"]} == {404}
    assert "/api/explain" in client.get("/api/openapi.json").json()["paths"]


def test_no_telemetry_even_if_the_environment_asks_for_it(library, monkeypatch):
    asked = []
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    for getter in ["trace.get_tracer_provider", "metrics.get_meter_provider"]:
        monkeypatch.setattr(f"opentelemetry.{getter}", lambda getter=getter: asked.append(getter))
    with TestClient(web.create_app(library), base_url="http://localhost") as client:
        assert client.get("/api/library").json()["stories"] == len(library)
    assert asked == []


def test_answers_and_the_map_follow_the_library_s_changes(tmp_path):
    library = Library(tmp_path / "tales", fake_model())
    client = TestClient(web.create_app(library), base_url="http://localhost")
    assert client.get("/map").status_code == 503
    for count in (1, 2):
        library.add([tale(count)])
        assert client.get("/api/library").json()["stories"] == count
        assert client.get("/map").text == library.map().html()
