"""A calibrated model, with the evidence for it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from storykin.evaluation.report import table
from storykin.evaluation.statistics import effect_size, wilson
from storykin.files import staged
from storykin.model import Model
from storykin.training.calibrate.figure import routing_figure
from storykin.training.calibrate.formulas import Margins
from storykin.training.calibrate.threshold import ThresholdFit

REPORT_FILE, FIGURE_FILE = "calibration.json", "routing.svg"


@dataclass(frozen=True, eq=False)
class Trial:
    """Some stages' signed margins: fitted on every triplet, and on each triplet when it was held out."""

    name: str
    fitted: Margins
    held_out: Margins

    def figures(self) -> dict[str, Any]:
        right = self.held_out > 0
        return {
            "steps": self.name,
            "n": len(right),
            "fitted": float((self.fitted > 0).mean()),
            "cross_validated": float(right.mean()),
            "ci95": wilson(int(right.sum()), len(right)),
            "d": effect_size(self.held_out),
        }


@dataclass(frozen=True)
class Calibration:
    model: Model
    # The ablation, and then the stages that win, which are chosen again without each fold.
    trials: list[Trial] = field(default_factory=list)
    kept: tuple[str, ...] = ()
    # The accuracy of each view alone, with each instruction that was tried.
    instructions: list[dict[str, Any]] = field(default_factory=list)
    # None without a judge, and while its answers wait for a batch.
    routing: ThresholdFit | None = None

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new model folder, which also holds the figures."""
        with staged(Path(folder)) as stage:
            self.model.save(stage)
            (stage / REPORT_FILE).write_text(json.dumps(self.figures(), indent=2) + "\n", encoding="utf-8")
            if self.routing:
                (stage / FIGURE_FILE).write_text(routing_figure(self.routing, self.model.name), encoding="utf-8")

    def figures(self) -> dict[str, Any]:
        """Everything that was measured and chosen, ready for JSON."""
        recipe = self.model.recipe
        figures: dict[str, Any] = {
            "instructions": self.instructions,
            "ablation": [trial.figures() for trial in self.trials],
            "kept": list(self.kept),
            "weights": self.model.block_weights or {view.select: view.weight for view in recipe.views},
            "space": [step.model_dump(exclude_none=True) for step in recipe.space],
        }
        if fit := self.routing:
            right = fit.held_out_correct
            figures["routing"] = {
                "judge": fit.judge,
                "threshold": fit.best.threshold,
                "share": fit.best.share,
                "fitted": fit.best.accuracy,
                "cross_validated": float(right.mean()),
                "cross_validated_share": float(fit.held_out_judged.mean()),
                "n": len(right),
                "ci95": wilson(int(right.sum()), len(right)),
                "failures": fit.failures,
                "curve": [point._asdict() for point in fit.curve],
            }
        return figures

    def __str__(self) -> str:
        figures = self.figures()
        parts = [table(figures[name]) for name in ("instructions", "ablation") if figures[name]]
        weights = ", ".join(f"{name} {weight:.3f}" for name, weight in figures["weights"].items())
        steps = ", ".join(
            step.kind + f" (k = {step.k})" * bool(step.k) + f" (alpha = {step.alpha})" * bool(step.alpha)
            for step in self.model.recipe.space
        )
        kept = ", ".join(self.kept) or "no new step"
        parts.append(f"Kept: {kept}\nWeights: {weights}\nSpace: {steps or 'no steps'}")
        if self.routing:
            parts.append(_routing_text(self.routing, figures["routing"]))
        return "\n\n".join(parts)


def _routing_text(fit: ThresholdFit, figures: dict[str, Any]) -> str:
    def row(name: str, share: float, accuracy: float) -> dict[str, Any]:
        n = figures["n"]
        return {
            "routing": name,
            "judged": share,
            "accuracy": accuracy,
            "ci95": wilson(round(accuracy * n), n),
        }

    first, last = fit.curve[0], fit.curve[-1]
    rows = [
        row("embedding alone", first.share, first.accuracy),
        row("judge alone" if last.share == 1 else "the whole budget", last.share, last.accuracy),
        row(f"threshold {fit.best.threshold:.3g}, fitted", fit.best.share, fit.best.accuracy),
        row("cross-validated", figures["cross_validated_share"], figures["cross_validated"]),
    ]
    return table(rows) + f"\n{fit.failures} got no verdict, and count as the embedding's." * bool(fit.failures)
