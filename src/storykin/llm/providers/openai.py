"""OpenAI, and the servers that speak its protocol. Batch files hold the same bodies."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from storykin.errors import import_extra
from storykin.llm.messages import Failure, Reply, Request
from storykin.llm.providers import Sampling
from storykin.llm.service import Service, ServiceError

_FINISH_FAILURES = {"length": Failure.CUT_OFF, "content_filter": Failure.BLOCKED}


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice]
    usage: _Usage | None = None


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[float]


class _Embeddings(BaseModel):
    data: list[_Embedding]


def chat_body(service: Service, request: Request[Any], sampling: Sampling) -> dict[str, Any]:
    """The body of a chat completion request."""
    schema = {"name": request.schema.__name__, "strict": True, "schema": request.json_schema}
    body: dict[str, Any] = {
        "model": service.model,
        "messages": [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.user},
        ],
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    if service.vendor == "openai" and not service.base_url:
        body |= {"max_completion_tokens": sampling.max_output_tokens, "store": False}
    else:
        body["max_tokens"] = sampling.max_output_tokens  # The one name that Ollama reads.
    if sampling.temperature is not None:
        body["temperature"] = sampling.temperature
    return body


def read_completion(body: Any) -> Reply:
    """The reply in the body of a chat completion. Raises `ValidationError` if it is not one."""
    completion = _Completion.model_validate(body)
    usage = completion.usage or _Usage()
    choice = completion.choices[0] if completion.choices else _Choice()
    message = choice.message or _Message()
    failure = _FINISH_FAILURES.get((choice.finish_reason or "").partition(":")[0])
    if message.refusal:
        failure = Failure.REFUSED
    elif choice.message is None:
        failure = failure or Failure.BLOCKED
    text = message.refusal or message.content or ""
    return Reply(text, failure, usage.prompt_tokens or 0, usage.completion_tokens or 0)


class OpenAIProvider:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._sdk = import_extra("openai", "llm")
        key = service.key()
        # Left alone, the SDK takes these from the environment and sends them to any server.
        private = {
            "Authorization": f"Bearer {key}",
            "OpenAI-Organization": self._sdk.omit,
            "OpenAI-Project": self._sdk.omit,
        }
        self._client = self._sdk.OpenAI(
            api_key=key,
            base_url=service.url or "https://api.openai.com/v1",
            timeout=service.timeout,
            max_retries=service.retries,
            default_headers=private if service.base_url else None,
        )

    def complete(self, request: Request[Any], sampling: Sampling) -> Reply:
        with self._translated_errors():
            create = self._client.chat.completions.with_raw_response.create
            return read_completion(json.loads(create(**chat_body(self._service, request, sampling)).content))

    def embed(self, texts: Sequence[str], dimensions: int | None, task_type: str | None) -> list[list[float]]:
        with self._translated_errors():
            response = self._client.embeddings.with_raw_response.create(
                model=self._service.model,
                input=list(texts),
                encoding_format="float",
                dimensions=dimensions or self._sdk.omit,
            )
            rows = _Embeddings.model_validate_json(response.content).data
        return [row.embedding for row in sorted(rows, key=lambda row: row.index)]

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise ServiceError(error.status_code, str(error.body)) from None
        except self._sdk.APITimeoutError:
            raise ServiceError(408, "no reply within the timeout") from None
        except self._sdk.APIConnectionError as error:
            raise ServiceError(0, str(error.__cause__ or error)) from None
        except (ValidationError, json.JSONDecodeError, UnicodeDecodeError):
            raise ServiceError(200, "the reply is not in OpenAI's format") from None
