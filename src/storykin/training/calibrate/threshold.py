"""YNU-HPCC's search for a routing threshold (section 3.5), on a grid drawn from the model's margins."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from storykin.errors import StorykinError
from storykin.llm import Failure, Judge
from storykin.progress import log
from storykin.training.calibrate.examples import ALL_FOLDS, Examples
from storykin.training.calibrate.formulas import Margins

# The paper's grid has as many steps, from 0 to 0.1.
_STEPS = 50
_WIDEST_MARGIN = 2.0


class Point(NamedTuple):
    threshold: float
    # The share of triplets that go to the judge.
    share: float
    accuracy: float


@dataclass(frozen=True, eq=False)
class ThresholdFit:
    judge: str
    curve: list[Point]
    # The most accurate point, and of those the cheapest.
    best: Point
    # For each triplet, at a threshold chosen without its fold: whether it is right, and whether it is judged.
    held_out_correct: NDArray[np.bool_]
    held_out_judged: NDArray[np.bool_]
    failures: int


def fit_threshold(examples: Examples, margins: Margins, judge: Judge, budget: float) -> ThresholdFit | None:
    """Ask the judge about the narrowest `budget` share of triplets. None while its answers are to come."""
    sizes = np.abs(margins)
    asked = np.flatnonzero(sizes < grid(sizes, budget)[-1])
    triplets = examples.as_triplets()
    verdicts = judge.decide([triplets[row] for row in asked])
    if judge.llm.is_unfinished:
        return None
    failed = [verdict for verdict in verdicts if verdict.a_is_closer is None]
    if any(Failure.OVER_CAP in verdict.failures for verdict in failed):
        raise StorykinError("The cap on calls left triplets unjudged. Run again, or lower --budget.")
    if 2 * len(failed) > len(verdicts):
        raise StorykinError(
            f"The judge gave no verdict on {len(failed)} of {len(verdicts)} triplets ({judge.llm.usage}). "
            "Try --retry-failed, or another judge."
        )
    alone, judged = margins > 0, margins > 0
    for row, verdict in zip(asked, verdicts, strict=True):
        if verdict.a_is_closer is not None:
            judged[row] = verdict.a_is_closer

    thresholds = grid(sizes, budget)
    sent = sizes < thresholds[:, None]
    correct = np.where(sent, judged, alone)
    curve = [Point(*map(float, point)) for point in zip(thresholds, sent.mean(1), correct.mean(1), strict=True)]
    chosen = np.empty(len(sizes), dtype=np.intp)
    for fold in ALL_FOLDS:
        chosen[examples.held_out(fold)] = correct[:, examples.within(ALL_FOLDS - {fold})].sum(axis=1).argmax()
    best = max(curve, key=lambda point: point.accuracy)
    if not best.share:
        log.warning("The judge does not help this model here, so the threshold is 0 and it will not be asked.")
    rows = np.arange(len(sizes))
    return ThresholdFit(judge.llm.name, curve, best, correct[chosen, rows], sent[chosen, rows], len(failed))


def grid(sizes: Margins, budget: float) -> Margins:
    """Thresholds that send 0%, 2%, 4% and so on of these absolute margins to the judge, up to the budget."""
    ordered = np.sort(sizes)
    # Halfway between two margins, so that rounding moves neither across.
    cuts = np.concatenate(([0], (ordered[:-1] + ordered[1:]) / 2, [_WIDEST_MARGIN]))
    shares = np.minimum(np.linspace(0, 1, _STEPS + 1), budget)
    return np.unique(cuts[np.floor(np.round(shares * len(sizes), 6)).astype(np.intp)])
