"""Fit a model's weights, space and routing threshold, and keep what wins on held-out triplets."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from storykin.errors import InputError
from storykin.evaluation.similarity import distinct
from storykin.llm import Judge
from storykin.model import Model
from storykin.progress import log, tracked
from storykin.reading import as_stories, as_triplets
from storykin.recipe import Step, View
from storykin.training.calibrate.encoded import Encoded
from storykin.training.calibrate.examples import ALL_FOLDS, Examples, from_groups, from_triplets
from storykin.training.calibrate.formulas import Margins, signed_margins
from storykin.training.calibrate.instructions import candidates
from storykin.training.calibrate.result import Calibration, Trial
from storykin.training.calibrate.stages import Stage, WeighBlocks, WeighViews, merit, space_stages
from storykin.training.calibrate.threshold import fit_threshold
from storykin.training.calibrate.validation import Folds, Stages, Validation
from storykin.views import check_aspects

__all__ = ["Calibration", "calibrate", "calibrate_unlabelled"]

# In fewer stories, the top components are their plots, which must not be removed. A larger collection is sampled.
_FEWEST_STORIES, _MOST_STORIES = 100, 10_000


def calibrate(
    model: Model,
    labelled: Iterable[Any],
    *,
    group: str | None = None,
    keep_all: bool = False,
    search_instructions: bool = True,
    k: int | None = None,
    alpha: float | None = None,
    judge: Judge | None = None,
    budget: float = 1.0,
) -> Calibration:
    """Fit on labelled triplets, or on stories labelled by the column `group`.

    With a judge it fits the routing threshold, within the budget. A model that is ready to use then keeps its
    vectors, unless `keep_all`, `k` or `alpha` asks for more.
    """
    if not 0 < budget <= 1:
        raise InputError("The budget must be above 0%, and at most 100%.")
    examples = (
        from_groups(as_stories(labelled), group) if group else from_triplets(as_triplets(labelled, labelled=True))
    )
    check_aspects(model.recipe.views, examples.stories)
    encoded = Encoded(model, examples.stories)
    base, steps = _without_unfitted(model)
    if judge and not (steps or keep_all or k or alpha):
        result, margins = Calibration(model), encoded.margins(model, examples.triplets)
    else:
        _check_k(k, len(examples.stories))
        stages: Stages = tuple(stage for stage in space_stages(steps, k, alpha) if stage)
        views: tuple[tuple[View, ...], ...] = ()
        if model.blocks:
            stages = (WeighBlocks(), *stages)
        elif model.recipe.view_weights == "margin":
            views, plain = _candidate_views(model, search_instructions)
            base = base.refitted(base.recipe.but(views=(plain,)), base.arrays)
            stages = (WeighViews(views), *stages)
        # The slow part comes first, so that each progress bar stands alone.
        for view in chain(base.recipe.views, *views):
            encoded.view(view)
        result, margins = _ablation(base, stages, examples, encoded, keep_all)
        result = replace(result, instructions=_instruction_table(views, encoded, examples))
    fitted = _finished(result.model, model)
    if judge and (routing := fit_threshold(examples, margins, judge, budget)):
        settings = fitted.recipe.routing.but(threshold=routing.best.threshold, votes=judge.votes)
        fitted = model.refitted(fitted.recipe.but(routing=settings), fitted.arrays)
        result = replace(result, routing=routing)
    return replace(result, model=fitted)


def calibrate_unlabelled(model: Model, stories: Iterable[Any], *, k: int | None = None) -> Calibration:
    """Fit the steps that need no label: the mean and the top k components, by default one."""
    stories, _ = distinct(as_stories(stories))
    if len(stories) < _FEWEST_STORIES:
        raise InputError(
            f"Calibration with no labels needs {_FEWEST_STORIES} different stories or more, and has {len(stories)}."
        )
    check_aspects(model.recipe.views, stories)
    base, steps = _without_unfitted(model)
    debias, _ = space_stages(steps, k, None)
    if debias is None:
        raise InputError(f"The steps of {model.name} need labels. Give triplets, or name a column with --group.")
    _check_k(k, len(stories))
    if debias.top and not debias.top.k:
        debias = replace(debias, top=debias.top.but(k=1))
    sample = random.Random(0).sample(stories, min(len(stories), _MOST_STORIES))
    options = debias.fitted(base, Encoded(model, sample).blocks(base, np.arange(len(sample))))
    if not options:
        raise InputError("That is too many components to remove from these vectors. Choose a smaller k.")
    log.warning(
        "With no labels, only the mean and the top components are fitted, and nothing shows that they help. "
        "To test them, give triplets, or name a column with --group."
    )
    return Calibration(_finished(options[0], model), kept=(debias.label,))


def _ablation(
    base: Model, stages: Stages, examples: Examples, encoded: Encoded, keep_all: bool
) -> tuple[Calibration, Margins]:
    """The ablation, and the held-out margins of the model that it keeps."""
    validation = Validation(base, examples, encoded)
    fits: dict[str, Callable[[Folds], Model]] = {
        _name(stages[:count]): partial(validation.fit, stages[:count]) for count in range(len(stages) + 1)
    }
    if not keep_all:
        fits["winners only"] = lambda folds: validation.fit(validation.winners(stages, folds), folds)
    trials = [
        Trial(name, encoded.margins(fit(ALL_FOLDS), examples.triplets), validation.held_out(fit, ALL_FOLDS))
        for name, fit in tracked(fits.items(), "Cross-validating", len(fits))
    ]
    kept, margins = stages if keep_all else validation.winners(stages, ALL_FOLDS), trials[-1].held_out
    # Where picking winners does worse than the base on triplets that had no say, the wins were luck.
    if not kept or (not keep_all and merit(margins)[0] < merit(trials[0].held_out)[0]):
        kept, margins = (), trials[0].held_out
    return Calibration(validation.fit(kept, ALL_FOLDS), trials, tuple(stage.label for stage in kept)), margins


def _name(stages: Sequence[Stage]) -> str:
    return "".join(f"+{stage.label}" for stage in stages) or "base"


def _check_k(k: int | None, stories: int) -> None:
    if k and 2 * k > stories:
        raise InputError(f"Removing {k} components takes at least {2 * k} stories. Choose a smaller k.")


def _without_unfitted(model: Model) -> tuple[Model, Sequence[Step]]:
    """The model with only the steps that are fitted, which stay as they are, and the steps that are not."""
    steps = model.recipe.space
    count = sum(f"space.{at}" in model.arrays for at in range(len(steps)))
    return model.refitted(model.recipe.but(space=steps[:count]), model.arrays), steps[count:]


def _finished(fitted: Model, original: Model) -> Model:
    routing = fitted.recipe.routing
    if fitted.fingerprint != original.fingerprint:
        routing = routing.but(threshold=None)
    name = original.name.removesuffix("-calibrated") + "-calibrated"
    return original.refitted(fitted.recipe.but(name=name, routing=routing, view_weights="fixed"), fitted.arrays)


def _candidate_views(model: Model, search: bool) -> tuple[tuple[tuple[View, ...], ...], View]:
    """The ways to encode each view, and the paper's base: the story alone, with no instruction."""
    views = model.recipe.views
    if getattr(model.encoder, "takes_instructions", False):
        return tuple(tuple(candidates(view)) if search else (view,) for view in views), View()
    log.warning("The search for instructions is skipped: %s takes none.", model.recipe.encoder.id)
    # With the recipe's own instruction, which this encoder ignores, the story is encoded only once.
    story = next((view.but(weight=1.0) for view in views if view.select == "story"), View())
    return tuple((view,) for view in views), story


def _instruction_table(views: Sequence[Sequence[View]], encoded: Encoded, examples: Examples) -> list[dict[str, Any]]:
    rows = []
    for view in (view for tried in views if len(tried) > 1 for view in tried):
        accuracy, d = merit(signed_margins(encoded.view(view), examples.triplets))
        rows.append({"view": view.select, "accuracy": accuracy, "d": d, "instruction": view.instruction})
    return rows
