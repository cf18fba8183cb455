"""Gemini, through Google's own SDK."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from storykin.errors import import_extra
from storykin.llm.messages import Failure, Reply, Request
from storykin.llm.providers import Sampling
from storykin.llm.service import Service, ServiceError

# Every other reason, such as SAFETY or RECITATION, is a block.
_FINISH_FAILURES = {
    None: None,
    "STOP": None,
    "MAX_TOKENS": Failure.CUT_OFF,
    "CONTINUATION": Failure.CUT_OFF,
    "MALFORMED_RESPONSE": Failure.BAD_JSON,
}


class GeminiProvider:
    def __init__(self, service: Service) -> None:
        self._model = service.model
        self._sdk = import_extra("google.genai", "llm")
        self._http = import_extra("httpx2", "llm")
        self._takes_thinking_level = True
        self._client = self._sdk.Client(
            vertexai=False,
            api_key=service.key(),
            http_options={
                "base_url": service.url,
                "timeout": max(1, round(service.timeout * 1000)),
                "retry_options": {"attempts": service.retries + 1},
            },
        )

    def complete(self, request: Request[Any], sampling: Sampling) -> Reply:
        if self._takes_thinking_level:
            try:
                return self._generate(request, sampling, {"thinking_level": "LOW"})
            except ServiceError as error:
                if error.status != 400 or "thinking" not in error.detail.lower():
                    raise
                self._takes_thinking_level = False  # Models before Gemini 3 reject it.
        return self._generate(request, sampling, None)

    def embed(self, texts: Sequence[str], dimensions: int | None, task_type: str | None) -> list[list[float]]:
        with self._translated_errors():
            response = self._client.models.embed_content(
                model=self._model,
                # Given bare strings, gemini-embedding-2 merges them into one vector.
                contents=[self._sdk.types.Content(parts=[self._sdk.types.Part(text=text)]) for text in texts],
                config={"task_type": task_type, "output_dimensionality": dimensions},
            )
        return [embedding.values or [] for embedding in response.embeddings or []]

    def _generate(self, request: Request[Any], sampling: Sampling, thinking: dict[str, str] | None) -> Reply:
        config = {
            "system_instruction": request.system,
            "response_mime_type": "application/json",
            "response_json_schema": request.json_schema,
            "max_output_tokens": sampling.max_output_tokens,
            "temperature": sampling.temperature,
            "thinking_config": thinking,
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,  # It would spend past the cap.
        }
        with self._translated_errors():
            response = self._client.models.generate_content(model=self._model, contents=request.user, config=config)
        failure: Failure | None = Failure.BLOCKED
        if response.candidates:
            reason = response.candidates[0].finish_reason
            failure = _FINISH_FAILURES.get(reason and reason.value, Failure.BLOCKED)
        usage = response.usage_metadata or self._sdk.types.GenerateContentResponseUsageMetadata()
        written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        return Reply(response.text or "", failure, usage.prompt_token_count or 0, written)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.errors.APIError as error:
            raise ServiceError(error.code or 500, str(error.details)) from None
        except self._http.TimeoutException:
            raise ServiceError(408, "no reply within the timeout") from None
        except self._http.RequestError as error:
            raise ServiceError(0, str(error)) from None
        except ValueError:
            raise ServiceError(200, "the reply is not in Gemini's format") from None
