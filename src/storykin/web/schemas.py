"""What the API's requests and answers hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from storykin.library import Filter
from storykin.library.search import title_of
from storykin.stories import Story

MAX_HITS = 1000

Count = Annotated[int, Field(ge=1, le=MAX_HITS)]
Text = Annotated[str, Field(min_length=1)]


class Request(BaseModel):
    # A misspelt field must not be ignored: the answer would look right.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Condition(Request):
    column: Text
    operator: Text
    value: Any = None


class Filtered(Request):
    where: Text | list[Text | Condition] = Field([], description="Filters that must all hold.")

    @property
    def filters(self) -> list[str | Filter]:
        parts = [self.where] if isinstance(self.where, str) else self.where
        return [one if isinstance(one, str) else Filter(one.column, one.operator, one.value) for one in parts]


class Given(Request):
    """A story: either its text, or the id of a stored one."""

    text: Text | None = None
    id: Text | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.text is None) == (self.id is None):
            raise ValueError("give either text or id")
        return self


class SearchRequest(Given, Filtered):
    k: Count | None = Field(None, description="By default 10, or 1,000 with a threshold.")
    threshold: float | None = None
    weights: dict[Text, float] | None = Field(None, examples=[{"action": 1, "outcome": -1}])


class ListRequest(Filtered):
    limit: Count = 10


class ExplainRequest(Request):
    a: Given
    b: Given


class CompareRequest(Request):
    anchor_text: Text
    text_a: Text
    text_b: Text


@dataclass(frozen=True)
class StoredStory:
    id: str
    title: str | None
    text: str
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, story: Story) -> Self:
        return cls(str(story.id), title_of(story), story.text, story.fields)


@dataclass(frozen=True)
class Listing:
    total: int
    stories: list[StoredStory]
