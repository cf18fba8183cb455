"""What goes to an LLM and what comes back, whoever serves it."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from storykin.errors import StorykinError


class LLMError(StorykinError):
    """A fault that would meet every request, such as a wrong key. It stops the run."""


class Failure(StrEnum):
    """Why one request has no answer."""

    REFUSED = "refused"
    BLOCKED = "blocked"
    CUT_OFF = "cut_off"
    BAD_JSON = "bad_json"
    TOO_LONG = "too_long"
    UNAVAILABLE = "unavailable"
    OVER_CAP = "over_cap"
    PENDING = "pending"


class Answer(BaseModel):
    """The base of every reply's schema. Constraints go in validators: servers accept few schema keywords."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False}, str_strip_whitespace=True)


def _has_words(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("holds no words")
    return text


Words = Annotated[str, AfterValidator(_has_words)]
AnswerT = TypeVar("AnswerT", bound=Answer)

# Local servers can leave a reasoning model's thoughts, or a code fence, around the JSON.
_WRAPPING = re.compile(r"\A\s*(<think>.*?</think>\s*)?(```(json)?)?|```\s*\Z", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Reply:
    """What a service sent, before it is checked against a schema."""

    text: str = ""
    failure: Failure | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Request(Generic[AnswerT]):
    """Our instructions, the user's stories as data, and the shape of the answer.

    Requests that differ only in `sample` are asked, and stored, apart.
    """

    instructions: str
    data: Mapping[str, Any]
    schema: type[AnswerT]
    sample: int = 0
    accepts: Callable[[AnswerT], bool] = lambda _: True

    @property
    def json_schema(self) -> dict[str, Any]:
        return _json_schema(self.schema)

    @cached_property
    def system(self) -> str:
        return "\n\n".join([self.instructions, prompt("reply"), json.dumps(self.json_schema)])

    @cached_property
    def user(self) -> str:
        # With "<" escaped, a story cannot spell a chat template's control token, such as <|im_end|>.
        text = json.dumps(self.data, ensure_ascii=False, indent=1).replace("<", "\\u003c")
        return text.encode(errors="replace").decode()

    def read(self, reply: Reply) -> AnswerT | Failure:
        """The answer in a reply, or why there is none."""
        if reply.failure:
            return reply.failure
        try:
            answer = self.schema.model_validate_json(_WRAPPING.sub("", reply.text).encode(errors="replace"))
        except ValidationError:
            return Failure.BAD_JSON
        return answer if self.accepts(answer) else Failure.BAD_JSON


@cache
def _json_schema(schema: type[Answer]) -> dict[str, Any]:
    return schema.model_json_schema()


@cache
def prompt(*names: str) -> str:
    """The named files of the prompts folder, as one text."""
    folder = files("storykin.llm") / "prompts"
    return "\n\n".join((folder / f"{name}.md").read_text(encoding="utf-8").strip() for name in names)


def estimate_tokens(*texts: str) -> int:
    """A rough count that needs no tokenizer: four bytes a token."""
    return sum(len(text.encode(errors="replace")) for text in texts) // 4 + 1
