"""OpenAI's and Gemini's embeddings. Every vector is stored, so no text is paid for twice."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from storykin.arrays import Vectors, unit
from storykin.errors import ModelError
from storykin.llm.pool import run_calls
from storykin.llm.providers import Provider, connect
from storykin.llm.service import Service, ServiceError
from storykin.llm.store import Store, key_of
from storykin.recipe import EncoderSpec

# Input limits in tokens, by the start of a model's name. Servers may cut longer input without a word.
_WINDOWS = {"text-embedding-3": 8192, "text-embedding-ada": 8192, "gemini-embedding-2": 8192, "gemini": 2048}
_SMALLEST_WINDOW = 512
_SPECIAL_TOKENS = 8
_TEXTS_PER_CALL = 100
_TOKENS_PER_CALL = 250_000
_CONCURRENCY = 4

# We lack the services' tokenizers, so we count high: three letters, or any other character, to a token.
_TOKEN = re.compile(r" ?[A-Za-z]{1,3}| ?\S|\s")
_SENTENCE_ENDS = frozenset(".!?。\n")


class HostedEncoder:
    takes_instructions = True

    def __init__(self, service: Service, dimensions: int | None = None, task_type: str | None = None) -> None:
        self._service, self._dimensions = service, dimensions
        self._task_type = task_type if service.vendor == "gemini" else None
        self._prefix = ""
        model = service.model.removeprefix("models/")
        if model.startswith("gemini-embedding-2") and self._task_type:
            # This model takes its task as a prefix.
            task = "sentence similarity" if task_type == "SEMANTIC_SIMILARITY" else self._task_type.lower()
            self._prefix, self._task_type = f"task: {task} | query: ", None
        self._window = next((size for name, size in _WINDOWS.items() if model.startswith(name)), _SMALLEST_WINDOW)
        self._store = Store()

    def encode(self, texts: Sequence[str], instruction: str | None = None) -> Vectors:
        """A text that is too long for one call is the mean of its windows, weighted by their lengths."""
        prefix = self._prefix + (f"{instruction.rstrip(' .:')}: " if instruction else "")
        room = self._window - _SPECIAL_TOKENS - _most_tokens(prefix)
        if room < self._window // 4:
            raise ModelError(f"The instruction leaves {self._service} too little room for a story. Shorten it.")
        stories = [split_windows(text, room) for text in texts]
        vectors = self._vectors([prefix + window for story in stories for window in story])
        if len({len(vector) for vector in vectors.values()}) > 1:
            raise ModelError(f"{self._service} has changed the size of its vectors. Give the new model a new name.")
        rows = [np.add.reduce([len(window) * vectors[prefix + window] for window in story]) for story in stories]
        return unit(np.stack(rows)) if rows else np.empty((0, self._dimensions or 0), dtype=np.float32)

    def _vectors(self, texts: Sequence[str]) -> dict[str, Vectors]:
        keys = {text: self._key(text) for text in texts}
        stored = self._store.get(keys.values())
        if missing := [text for text, key in keys.items() if not stored[key]]:
            run_calls(partial(self._fetch, self._provider), list(_calls(missing)), _CONCURRENCY, None)
            stored |= self._store.get(keys[text] for text in missing)
        return {text: np.frombuffer(stored[key][0], dtype="<f4") for text, key in keys.items()}

    def _key(self, text: str) -> str:
        return key_of("embedding", self._service.identity, self._dimensions, self._task_type, text)

    @cached_property
    def _provider(self) -> Provider:
        return connect(self._service)

    def _fetch(self, provider: Provider, texts: list[str]) -> None:
        try:
            rows = provider.embed(texts, self._dimensions, self._task_type)
        except ServiceError as error:
            self._service.stop_if_fatal(error)
            raise self._service.explain(error) from None
        if len(rows) != len(texts) or any(len(row) != (self._dimensions or len(rows[0])) for row in rows):
            raise ModelError(
                f"{self._service} did not give one vector of the right size for each of {len(texts)} texts. "
                "Check that it is an embedding model, and the recipe's dimensions."
            )
        vectors = np.array(rows)
        if not (np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise ModelError(f"{self._service} gave a vector that is empty or not finite. Check the server.")
        self._store.add(
            (self._key(text), vector.astype("<f4").tobytes()) for text, vector in zip(texts, unit(vectors), strict=True)
        )


def open_hosted(spec: EncoderSpec) -> HostedEncoder:
    return HostedEncoder(Service(spec.id, spec.base_url), spec.dimensions, spec.task_type)


def split_windows(text: str, room: int) -> list[str]:
    """The whole text, in windows of at most `room` tokens that end with a sentence, or else a word."""
    windows = []
    start = used = 0
    # The last end of a sentence and of a word: where each is, and the tokens used up to it.
    sentence = word = (0, 0)
    for match in _TOKEN.finditer(text.rstrip()):
        token, cost = match[0], _cost(match[0])
        if token[0].isspace():
            word = (match.start(), used)
        if used + cost > room:
            end, spent = next((cut for cut in (sentence, word) if cut[1] > room // 2), (match.start(), used))
            windows.append(text[start:end])
            start, used = end, used - spent
            sentence = word = (0, 0)
        used += cost
        if token[-1] in _SENTENCE_ENDS:
            sentence = (match.end(), used)
    windows.append(text[start:])
    return [window.strip() for window in windows if window.strip()] or ["."]


def _cost(token: str) -> int:
    # A rare character can take a token for each of its bytes.
    return 1 if token.isascii() else len(token[-1].encode(errors="replace"))


def _most_tokens(text: str) -> int:
    return sum(map(_cost, _TOKEN.findall(text)))


def _calls(texts: Sequence[str]) -> Iterator[list[str]]:
    call: list[str] = []
    tokens = 0
    for text in texts:
        cost = _most_tokens(text)
        if len(call) == _TEXTS_PER_CALL or tokens + cost > _TOKENS_PER_CALL:
            yield call
            call, tokens = [], 0
        call.append(text)
        tokens += cost
    yield call
