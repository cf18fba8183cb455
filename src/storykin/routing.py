"""Routing: a model decides the clear comparisons, and an LLM judge those whose margin is narrow."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from storykin.errors import InputError
from storykin.llm import Judge, Verdict
from storykin.model import Comparison, Model
from storykin.progress import log
from storykin.reading import as_triplets
from storykin.stories import Triplet, text_key

DEFAULT_BUDGET = 0.3


@dataclass(frozen=True)
class RoutedComparison(Comparison):
    """A comparison that went to the judge. Its margin and scores are still the embedding's."""

    verdict: Verdict


@dataclass(frozen=True)
class Router:
    """Asks the judge where the absolute margin is under `threshold`, or for the narrowest `budget` share.

    A budget of 1 is every triplet. With neither, it uses the model's own threshold, or else a budget of 30%.
    """

    judge: Judge
    threshold: float | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.budget is not None:
            raise InputError("Give a threshold or a budget, not both.")
        if self.threshold is not None and not self.threshold >= 0:
            raise InputError("The threshold must be 0 or more.")
        if self.budget is not None and not 0 <= self.budget <= 1:
            raise InputError("The budget must be from 0% to 100% of the triplets.")

    def compare_all(self, model: Model, triplets: Iterable[Any]) -> list[Comparison]:
        """As `Model.compare_all`. Those that went to the judge are `RoutedComparison`s."""
        triplets = as_triplets(triplets)
        return self.route(triplets, model.compare_all(triplets), model.recipe.routing.threshold)

    def route(
        self,
        triplets: Sequence[Triplet],
        comparisons: Sequence[Comparison],
        own_threshold: float | None = None,
    ) -> list[Comparison]:
        """The same comparisons, with the narrow ones put to the judge."""
        rows = self._narrow(triplets, [abs(one.margin) for one in comparisons], own_threshold)
        verdicts = self.judge.decide([triplets[row] for row in rows])
        routed = list(comparisons)
        for row, verdict in zip(rows, verdicts, strict=True):
            routed[row] = _with_verdict(comparisons[row], verdict)
        # While a batch is out, a missing verdict is not yet a failure.
        failed = 0 if self.judge.llm.is_unfinished else sum(one.a_is_closer is None for one in verdicts)
        summary = f"{len(rows):,} of {len(routed):,} triplets go to the judge"
        if failed:
            log.warning("%s. %d got no verdict, and fell back to the embedding.", summary, failed)
        else:
            log.info("%s.", summary)
        return routed

    def _narrow(self, triplets: Sequence[Triplet], margins: Sequence[float], own_threshold: float | None) -> list[int]:
        rows = [row for row, one in enumerate(triplets) if text_key(one.a.text) != text_key(one.b.text)]
        threshold = own_threshold if self.threshold is None else self.threshold
        if self.budget is None and threshold is not None:
            return [row for row in rows if margins[row] < threshold]
        if self.budget is None:
            log.warning(
                "This model has no routing threshold, so the narrowest %d%% of margins go to the judge. "
                "Choose another share with --budget, or fit a threshold with `storykin calibrate --judge`.",
                100 * DEFAULT_BUDGET,
            )
        share = DEFAULT_BUDGET if self.budget is None else self.budget
        count = max(math.floor(round(share * len(margins), 6)), int(share > 0))
        return sorted(sorted(rows, key=margins.__getitem__)[:count])


def comparison_fields(comparison: Comparison) -> dict[str, Any]:
    """A comparison as the columns that `storykin compare` writes."""
    fields: dict[str, Any] = {
        "text_a_is_closer": comparison.text_a_is_closer,
        "margin": comparison.margin,
        "decided_by": comparison.decided_by,
        "score_a": comparison.score_a,
        "score_b": comparison.score_b,
        "aspects": {name: {"a": a, "b": b} for name, (a, b) in comparison.aspects.items()},
    }
    if isinstance(comparison, RoutedComparison):
        fields["judge_votes"] = ["A" if vote else "B" for vote in comparison.verdict.votes]
        fields["judge_failures"] = list(map(str, comparison.verdict.failures))
    return fields


def _with_verdict(comparison: Comparison, verdict: Verdict) -> RoutedComparison:
    fields: dict[str, Any] = vars(comparison) | {"verdict": verdict}
    if verdict.a_is_closer is not None:
        fields |= {"text_a_is_closer": verdict.a_is_closer, "decided_by": "judge"}
    elif comparison.decided_by != "tie":
        fields["decided_by"] = "fallback"
    return RoutedComparison(**fields)
