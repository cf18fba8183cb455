"""A loopback server that speaks OpenAI's protocol and Gemini's, and gives their documented failures.

Put `pytest_plugins = ["tests.llm_server"]` in a test module, and take the `llm_server` fixture:

    llm_server.answer = lambda call: {"reasoning": "", "closer": "A"}   # or the name of a fault
    llm_server.script = ["rate_limit"]                                  # used up first, one a call
    llm = llm_server.llm()                                              # or --base-url llm_server.url()

It holds no asserts, and may be imported before it is named as a plugin: PYTEST_DONT_REWRITE
"""

import hashlib
import json
import os
import random
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from storykin.llm import LLM

# For each fault: OpenAI's status and error code, then Gemini's status and message.
ERRORS = {
    "wrong_key": (401, "invalid_api_key", 400, "API key not valid. Please pass a valid API key."),
    "unknown_model": (404, "model_not_found", 404, "models/x is not found for API version v1"),
    "no_credit": (429, "insufficient_quota", 402, "Your prepayment credits are depleted."),
    "rate_limit": (429, "rate_limit_exceeded", 429, "Resource has been exhausted."),
    "outage": (503, "server_error", 503, "The model is overloaded."),
    "bad_option": (400, "unsupported_value", 400, "Request contains an invalid argument."),
    "no_thinking": (400, "unsupported_value", 400, "Thinking level is not supported for this model."),
    "too_long": (400, "context_length_exceeded", 400, "Input exceeds the maximum number of tokens allowed."),
    "window_full": (400, "exceed_context_size_error", 400, "Input exceeds the maximum number of tokens."),
}
# For each fault: OpenAI's finish reason, then Gemini's.
FINISHES = {"cut_off": ("length", "MAX_TOKENS"), "blocked": ("content_filter", "PROHIBITED_CONTENT")}


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def is_gemini(self):
        return "/models/" in self.path

    @property
    def data(self):
        """The JSON document in the user's message."""
        if self.is_gemini:
            return json.loads(self.body["contents"][0]["parts"][0]["text"])
        return json.loads(self.body["messages"][-1]["content"])

    @property
    def texts(self):
        """The texts to embed, or None if this is a chat."""
        if "requests" in self.body:
            return [" ".join(part["text"] for part in row["content"]["parts"]) for row in self.body["requests"]]
        return self.body.get("input")


class LLMServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.script = []
        self.answer = self.default_answer
        self.prompt_tokens = 10
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def url(self, vendor="openai"):
        return f"http://127.0.0.1:{self.server_port}" + ("/v1" if vendor == "openai" else "")

    def llm(self, vendor="openai", **options):
        return LLM(f"{vendor}:test", self.url(vendor), **{"retries": 0, "concurrency": 1} | options)

    def run_batch(self, requests, results):
        """Answer a file of batch requests, in reverse order, as OpenAI's Batch API might."""
        rows = []
        for line in reversed(requests.read_text().splitlines()):
            request = json.loads(line)
            status, body = self._outcome(Call(request["url"], {}, request["body"]))
            response = {"status_code": status, "body": body}
            rows.append({"id": "r", "custom_id": request["custom_id"], "response": response, "error": None})
        results.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return results

    @staticmethod
    def vector(text, dimensions=8):
        """The embedding that this server gives a text. It is not of unit length."""
        generator = random.Random(hashlib.sha256(text.encode()).digest())
        return [generator.gauss(0, 1) for _ in range(dimensions)]

    @staticmethod
    def default_answer(call):
        """Aspects that quote the story; a vote for the story that shares the most words with the anchor."""
        if call.texts:
            return None
        data = call.data
        if "anchor" not in data:
            return {name: f"{name} of {data['story']}" for name in ("theme", "action", "outcome")}
        a, b = (len(set(data["anchor"].split()) & set(data[side].split())) for side in ("story_a", "story_b"))
        return {"reasoning": "They share words.", "closer": "A" if a >= b else "B"}

    def respond(self, call):
        with self._lock:
            self.calls.append(call)
        return self._outcome(call)

    def _outcome(self, call):
        with self._lock:
            scripted = self.script.pop(0) if self.script else None
        answer = scripted or self.answer(call)
        fault = answer if isinstance(answer, str) else None
        if fault == "hang":
            self.closing.wait()
        if fault in ("hang", "disconnect"):
            return None, None
        if fault == "web_page":
            return 200, "<html>Welcome</html>"
        if fault in ERRORS:
            return _error(call, *ERRORS[fault])
        if call.texts:
            return 200, self._embeddings(call, fault)
        text = {None: json.dumps(answer), "empty": ""}.get(fault, fault)
        return 200, (_gemini_chat if call.is_gemini else _openai_chat)(text, fault, self.prompt_tokens)

    def _embeddings(self, call, fault):
        size = call.body.get("dimensions") or call.body.get("requests", [{}])[0].get("outputDimensionality")
        vectors = [self.vector(text, size or 8) for text in call.texts]
        vectors = {"merged": vectors[:1], "zeros": [[0.0] * 8] * len(vectors)}.get(fault, vectors)
        if call.is_gemini:
            return {"embeddings": [{"values": vector} for vector in vectors]}
        return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]}


def _error(call, status, code, gemini_status, gemini_message):
    # Some servers quote the key that they were sent.
    if call.is_gemini:
        message = f"{gemini_message} {call.headers.get('x-goog-api-key')}"
        return gemini_status, {"error": {"code": gemini_status, "message": message, "status": "ERROR"}}
    return status, {"error": {"message": f"Failed for {call.headers.get('authorization')}", "code": code}}


def _openai_chat(text, fault, prompt_tokens):
    message = {"content": None, "refusal": "I can't help."} if fault == "refusal" else {"content": text}
    choice = {"index": 0, "finish_reason": FINISHES.get(fault, ("stop",))[0]}
    if fault != "blocked_prompt":
        choice["message"] = {"role": "assistant"} | message
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 5}}


def _gemini_chat(text, fault, prompt_tokens):
    if fault == "blocked_prompt":
        return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    candidate = {"finishReason": FINISHES.get(fault, ("STOP",))[-1]}
    if fault not in FINISHES:
        candidate["content"] = {"role": "model", "parts": [{"text": text}]}
    usage = {"promptTokenCount": prompt_tokens, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    return {"candidates": [candidate], "usageMetadata": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, reply = self.server.respond(Call(self.path, headers, body))
        if status is None:
            return
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def llm_server(tmp_path, monkeypatch):
    """The server, an empty store, and no real key. The vendors' own addresses lead to the server too."""
    monkeypatch.setenv("STORYKIN_HOME", str(tmp_path / "llm-home"))
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GEMINI_", "GOOGLE_", "STORYKIN_API_KEY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with LLMServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url("openai"))
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url("gemini"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
