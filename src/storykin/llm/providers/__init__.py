"""The vendors' SDKs behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from storykin.llm.messages import Reply, Request
from storykin.llm.service import Service


@dataclass(frozen=True, slots=True)
class Sampling:
    """The settings that change a reply. The cap covers a model's hidden reasoning too."""

    max_output_tokens: int
    temperature: float | None = None


class Provider(Protocol):
    """Each method makes one call, with retries, or raises `ServiceError`. Threads may share one."""

    def complete(self, request: Request[Any], sampling: Sampling) -> Reply: ...

    def embed(self, texts: Sequence[str], dimensions: int | None, task_type: str | None) -> list[list[float]]: ...


def connect(service: Service) -> Provider:
    """The service's provider. This is the first step that needs an SDK and a key."""
    from storykin.llm.providers.gemini import GeminiProvider
    from storykin.llm.providers.openai import OpenAIProvider

    return GeminiProvider(service) if service.vendor == "gemini" else OpenAIProvider(service)
