"""One LLM: its stored replies first, then the service, a batch file or a dry run."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from storykin.errors import InputError
from storykin.llm import batch
from storykin.llm.messages import AnswerT, Failure, Reply, Request, estimate_tokens
from storykin.llm.pool import run_calls
from storykin.llm.providers import Provider, Sampling, connect
from storykin.llm.providers.openai import chat_body
from storykin.llm.service import Service, ServiceError
from storykin.llm.store import Store, key_of
from storykin.llm.usage import Usage
from storykin.progress import log

# After this many failed calls in a row, the service is taken to be down.
_OUTAGE = 10
_REPLY = TypeAdapter(Reply)


class LLM:
    """A model named `openai:MODEL` or `gemini:MODEL`. Every reply is stored, so nothing is paid for twice.

    With `dry_run`, `batch_out` or `batch_in` nothing is sent and no key is needed: what has no stored reply
    is `Failure.PENDING`. `retry_failed` asks again where the stored reply is no answer.
    """

    def __init__(
        self,
        name: str,
        base_url: str | None = None,
        *,
        concurrency: int | None = None,
        temperature: float | None = None,
        timeout: float = 300,
        retries: int = 4,
        max_calls: int | None = None,
        max_input_tokens: int = 100_000,
        max_output_tokens: int | None = None,
        dry_run: bool = False,
        retry_failed: bool = False,
        batch_out: str | Path | None = None,
        batch_in: str | Path | Iterable[str | Path] = (),
    ) -> None:
        self.service = Service(name, base_url, timeout, retries)
        # A local server has few slots and a small window, which must hold the cap as well as the prompt.
        self.concurrency = (2 if base_url else 8) if concurrency is None else concurrency
        cap = (3072 if base_url else 8192) if max_output_tokens is None else max_output_tokens
        if min(self.concurrency, cap, max_input_tokens) < 1 or (max_calls or 0) < 0:
            raise InputError("Concurrency and token limits must be at least 1, and the cap on calls at least 0.")
        if temperature is not None and not 0 <= temperature <= 2:
            raise InputError("The temperature must be from 0 to 2.")
        self.sampling = Sampling(cap, None if temperature is None else float(temperature))
        self.max_calls, self.max_input_tokens = max_calls, max_input_tokens
        self.dry_run, self.retry_failed = dry_run, retry_failed
        self.batch_out = Path(batch_out) if batch_out else None
        self.batch_in = [Path(path) for path in ([batch_in] if isinstance(batch_in, str | Path) else batch_in)]
        if self.batch_out and self.batch_out.resolve() in {path.resolve() for path in self.batch_in}:
            raise InputError(f"{self.batch_out} holds results. Write the next requests to another file.")
        self.usage = Usage()
        self._pending: dict[str, Request[Any]] = {}
        self._batched = 0
        self._lock = threading.Lock()
        self._has_worked = False
        self._failed_in_a_row = 0
        self._store = Store()
        for path in self.batch_in:
            self._store.add((key, _REPLY.dump_json(reply)) for key, reply in batch.read_results(path))

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def is_offline(self) -> bool:
        return bool(self.dry_run or self.batch_out or self.batch_in)

    @property
    def is_unfinished(self) -> bool:
        """Whether this is a dry run, or requests wait for a batch. If so, results are not ready to write."""
        return self.dry_run or bool(self._pending)

    def ask(self, requests: Sequence[Request[AnswerT]], description: str = "Asking") -> list[AnswerT | Failure]:
        """For each request, in order, its validated answer or why there is none."""
        keys = [self._key(request) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        results = self._recall(distinct)
        wanted = {}
        for key, request in distinct.items():
            if key in results:
                continue
            if estimate_tokens(request.system, request.user) > self.max_input_tokens:
                results[key] = Failure.TOO_LONG
            elif key in self._pending:
                results[key] = Failure.PENDING
            elif self._take_call(request):
                wanted[key] = request
            else:
                results[key] = Failure.OVER_CAP
        results |= self._put_off(wanted) if self.is_offline else self._send(wanted, description)
        with self._lock:
            self.usage.failures.update(result for result in results.values() if isinstance(result, Failure))
        return [results[key] for key in keys]

    def report(self) -> None:
        """Log the usage, and what to do next if anything is left."""
        level = log.warning if self.usage.failures or self.dry_run else log.info
        level("%s%s: %s.", "Dry run of " if self.dry_run else "", self.name, self.usage)
        if self.dry_run:
            return
        if self.batch_in and self._pending and not self.usage.cached:
            log.warning("No batch result fits these requests. Use the input and options that wrote the batch.")
        if self._pending and self.batch_out:
            log.warning(
                "Wrote %d requests to %s. Run the batch, then run this again with --batch-in RESULTS.",
                *(self._batched, self.batch_out),
            )
        elif self._pending:
            log.warning("Add --batch-out FILE to batch the calls that are left, or drop --batch-in to make them.")
        elif self.usage.failures.keys() & {
            Failure.REFUSED,
            Failure.BLOCKED,
            Failure.CUT_OFF,
            Failure.BAD_JSON,
        }:
            log.warning("Replies that held no answer are stored too. --retry-failed asks for them again.")

    def _key(self, request: Request[Any]) -> str:
        return key_of(self.service.identity, astuple(self.sampling), request.system, request.user, request.sample)

    def _recall(self, requests: Mapping[str, Request[AnswerT]]) -> dict[str, AnswerT | Failure]:
        """The stored results. Outages are always tried again, and so is a window that may have grown."""
        passing = {Failure.UNAVAILABLE} if self.is_offline else {Failure.UNAVAILABLE, Failure.TOO_LONG}
        found: dict[str, AnswerT | Failure] = {}
        for key, values in self._store.get(requests).items():
            for value in values:
                try:
                    result = requests[key].read(_REPLY.validate_json(value))
                except ValidationError:
                    continue
                if not isinstance(result, Failure):
                    found[key] = result
                    break
                if not (self.retry_failed or result in passing):
                    found[key] = result
        with self._lock:
            self.usage.cached += len(found)
        return found

    def _take_call(self, request: Request[Any]) -> bool:
        """Count one call, unless it would pass the cap."""
        with self._lock:
            if self.max_calls is not None and self.usage.calls + self.usage.planned >= self.max_calls:
                return False
            self.usage.planned += 1
            self.usage.planned_tokens += estimate_tokens(request.system, request.user)
            return True

    def _put_off(self, requests: Mapping[str, Request[AnswerT]]) -> dict[str, AnswerT | Failure]:
        self._pending |= requests
        if self.batch_out and not self.dry_run:
            bodies = {key: chat_body(self.service, item, self.sampling) for key, item in self._pending.items()}
            self._batched = batch.write_requests(self.batch_out, bodies)
        return dict.fromkeys(requests, Failure.PENDING)

    def _send(self, requests: Mapping[str, Request[AnswerT]], description: str) -> dict[str, AnswerT | Failure]:
        results: dict[str, AnswerT | Failure] = {}
        if not requests:
            return results
        provider = self._provider

        def call(key: str) -> None:
            reply = self._call(provider, requests[key])
            if reply.failure is not Failure.UNAVAILABLE:
                self._store.add([(key, _REPLY.dump_json(reply))])
            results[key] = requests[key].read(reply)

        run_calls(call, list(requests), self.concurrency, description)
        return results

    @cached_property
    def _provider(self) -> Provider:
        return connect(self.service)

    def _call(self, provider: Provider, request: Request[Any]) -> Reply:
        with self._lock:
            self.usage.calls += 1
            self.usage.planned -= 1
            self.usage.planned_tokens -= estimate_tokens(request.system, request.user)
        try:
            reply = provider.complete(request, self.sampling)
        except ServiceError as error:
            return Reply(failure=self._failure(error))
        with self._lock:
            self._has_worked, self._failed_in_a_row = True, 0
            self.usage.input_tokens += reply.input_tokens
            self.usage.output_tokens += reply.output_tokens
        reply = replace(reply, text=reply.text.encode(errors="replace").decode())
        return replace(reply, failure=Failure.TOO_LONG) if _was_cut(request, reply) else reply

    def _failure(self, error: ServiceError) -> Failure:
        """The failure of one request. Raises if the fault lies with the settings or the service."""
        self.service.stop_if_fatal(error)
        if error.failure is Failure.UNAVAILABLE:
            with self._lock:
                self._failed_in_a_row += 1
            # Once these settings have got a reply, a rejected request is its own story's fault.
            excused = error.is_transient or self._has_worked or (error.status >= 400 and self.usage.cached)
            if not excused or self._failed_in_a_row >= _OUTAGE:
                raise self.service.explain(error) from None
        return error.failure


def _was_cut(request: Request[Any], reply: Reply) -> bool:
    """Ollama silently halves a prompt that overflows its window, leaving fewer tokens than it had words."""
    return 500 <= reply.input_tokens < 0.8 * len(f"{request.system} {request.user}".split())
