"""The options of every command that can put narrow comparisons to an LLM."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from storykin.cli.llm_options import LLMOptions
from storykin.cli.options import option
from storykin.errors import InputError

if TYPE_CHECKING:
    from storykin.llm import Judge
    from storykin.model import Model
    from storykin.routing import Router


@dataclass(frozen=True)
class JudgeOptions:
    judge: Annotated[
        str | None, option("--judge", "An LLM for narrow margins: openai:MODEL or gemini:MODEL.", "Judge", "LLM")
    ] = None
    votes: Annotated[int | None, option("--votes", "The most votes on one triplet. By default, 3.", "Judge", "N")] = (
        None
    )
    budget: Annotated[
        str | None, option("--budget", "Judge this share of triplets, narrowest first: 30%, or all.", "Judge", "SHARE")
    ] = None

    @property
    def share(self) -> float | None:
        text = self.budget
        if text is None:
            return None
        try:
            share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            share = 1.0 if text.lower() == "all" else -1.0
        # A bare 1 could mean one triplet, one in a hundred, or all of them.
        if not 0 <= share <= 1 or (share == 1 and text[-1].isdigit()):
            raise InputError(f"Cannot use the budget {text!r}. Give a share such as 30%, or all.")
        return share

    def open(self, llm: LLMOptions, base_url: str | None, *models: "Model") -> "Judge | None":
        if self.judge is None:
            if self != type(self)() or llm != LLMOptions():
                raise InputError("The options for a judge need one: add --judge openai:MODEL or gemini:MODEL.")
            return None
        from storykin.llm import Judge
        from storykin.recipe import Routing

        if llm.dry_run and any(model.recipe.encoder.hosted for model in models):
            raise InputError("A dry run sends nothing, but needs margins. Use a model with a local encoder.")
        routing = models[0].recipe.routing if models else Routing()
        return Judge(llm.open(self.judge, base_url), routing.votes if self.votes is None else self.votes)


@dataclass(frozen=True)
class RouterOptions(JudgeOptions):
    threshold: Annotated[
        float | None,
        option(
            "--threshold", "Judge margins under this. By default the model's own, or else --budget 30%.", "Judge", "T"
        ),
    ] = None

    def router(self, llm: LLMOptions, base_url: str | None, *models: "Model") -> "Router | None":
        if (judge := self.open(llm, base_url, *models)) is None:
            return None
        from storykin.routing import Router

        return Router(judge, self.threshold, self.share)


def is_waiting(judge: "Judge | None") -> bool:
    """Report the judge's usage, and say whether its answers are still to come."""
    if judge is None:
        return False
    judge.llm.report()
    return judge.llm.is_unfinished
