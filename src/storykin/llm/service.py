"""A model at a service: its name, its address, its key, and what the service's errors mean."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from storykin.errors import InputError
from storykin.llm.messages import Failure, LLMError

_KEY_VARIABLES = {"openai": ("OPENAI_API_KEY",), "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY")}
_GATEWAY_VARIABLES = {"openai": "OPENAI_BASE_URL", "gemini": "GOOGLE_GEMINI_BASE_URL"}
_OWN_KEY_VARIABLE = "STORYKIN_API_KEY"
_NO_KEY = "no-key"

_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum number of tokens|string_above_max_length|too long",
    re.IGNORECASE,
)
_BLOCKED = re.compile(r"content_filter|content_policy|invalid_prompt")


class ServiceError(Exception):
    """One request that failed after its retries. Status 0 means that no connection was made, or kept."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    @property
    def failure(self) -> Failure:
        if self.status == 413 or (self.status in (400, 422) and _TOO_LONG.search(self.detail)):
            return Failure.TOO_LONG
        return Failure.BLOCKED if _BLOCKED.search(self.detail) else Failure.UNAVAILABLE

    @property
    def is_transient(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500


@dataclass(frozen=True, slots=True, repr=False)
class Service:
    """`base_url` names a server other than the vendor's. The vendor's key never goes there."""

    name: str
    base_url: str | None = None
    timeout: float = 300
    retries: int = 4

    def __post_init__(self) -> None:
        if self.vendor not in _KEY_VARIABLES or not self.model:
            raise InputError(f"'{self.name}' names no hosted model. Write openai:MODEL or gemini:MODEL.")
        if self.url is not None and not _is_address(self.url):
            raise InputError(
                "The base URL must look like http://localhost:8080/v1, with no password or query. "
                f"A key goes in {_OWN_KEY_VARIABLE}."
            )
        if not self.timeout > 0 or self.retries < 0:
            raise InputError("The timeout must be above 0, and retries cannot be negative.")

    def __str__(self) -> str:
        return f"{self.name} at {self.url}" if self.url else self.name

    @property
    def vendor(self) -> str:
        return self.name.partition(":")[0]

    @property
    def model(self) -> str:
        return self.name.partition(":")[2].strip()

    @property
    def url(self) -> str | None:
        """The given address, or the gateway that the vendor's own variable names, or None for the vendor."""
        if self.base_url is not None:
            return self.base_url.rstrip("/")
        return os.environ.get(_GATEWAY_VARIABLES[self.vendor], "").rstrip("/") or None

    @property
    def identity(self) -> tuple[str, str, str | None]:
        return self.vendor, self.model, self.url

    def key(self) -> str:
        """Read when needed and never kept, so that nothing saved or printed can hold it."""
        for variable in self._key_variables:
            if key := os.environ.get(variable, "").strip():
                if not re.fullmatch(r"[!-~]+", key):
                    raise LLMError(f"{variable} holds characters that no key has. Set it again.")
                return key
        if self.url:
            return _NO_KEY
        raise LLMError(f"{self} needs a key. Set {self._key_variables[0]}.")

    def stop_if_fatal(self, error: ServiceError) -> None:
        """Raise if every other request would meet the same error."""
        # A service's words about a key can quote it, so they are left out.
        if error.status in (401, 403) or _BAD_KEY.search(error.detail):
            raise LLMError(
                f"{self} rejected the key (HTTP {error.status}). "
                f"Set {self._key_variables[0]} to a key that may use this model."
            ) from None
        if error.status == 404 or "model_not_found" in error.detail:
            fix = "the model's name and the base URL, which often ends in /v1" if self.url else "the model's name"
            raise LLMError(f"{self} was not found (HTTP {error.status}). Check {fix}.") from None
        if error.status == 402 or "insufficient_quota" in error.detail:
            raise LLMError(f"The account for {self} is out of credit. Add some, then run this again.") from None

    def explain(self, error: ServiceError) -> LLMError:
        """The error as one line, with no key in it."""
        detail = " ".join(error.detail.replace(self.key(), "[key]").split())[:300]
        if not error.status:
            return LLMError(f"Cannot reach {self} ({detail}). Check the address, the server and the network.")
        fix = "Run this again later: stored replies are kept" if error.is_transient else "Check the model and options"
        return LLMError(f"{self} failed with HTTP {error.status} ({detail}). {fix}.")

    @property
    def _key_variables(self) -> tuple[str, ...]:
        return (_OWN_KEY_VARIABLE,) if self.base_url else _KEY_VARIABLES[self.vendor]


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and not (parts.query or "@" in parts.netloc)
