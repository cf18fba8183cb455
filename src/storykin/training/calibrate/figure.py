"""Accuracy against the share of triplets that go to the judge, as an SVG file that needs no network."""

import math
from html import escape

from storykin.training.calibrate.threshold import ThresholdFit

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 610, 70, 360
_BLUE, _ORANGE = "#1f5fa8", "#c2410c"


def routing_figure(fit: ThresholdFit, model: str) -> str:
    accuracies = [100 * point.accuracy for point in fit.curve]
    step = next(step for step in (1, 2, 5, 10, 20) if max(accuracies) - min(accuracies) <= 6 * step)
    low = max(0, step * (math.ceil(min(accuracies) / step) - 1))
    high = min(100, step * (math.floor(max(accuracies) / step) + 1))

    def x(share: float) -> float:
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(accuracy: float) -> float:
        return round(_BOTTOM - (100 * accuracy - low) / (high - low) * (_BOTTOM - _TOP), 1)

    best, middle = fit.best, (_TOP + _BOTTOM) / 2
    line = " ".join(f"{x(point.share)},{y(point.accuracy)}" for point in fit.curve)
    summary = (
        f"Threshold {best.threshold:.3g}: {best.share:.0%} judged, {best.accuracy:.1%} fitted, "
        f"{fit.held_out_correct.mean():.1%} cross-validated (n = {len(fit.held_out_correct):,})"
    )
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 420" font-family="sans-serif" font-size="13">',
        "<title>Accuracy against the share of triplets sent to the judge</title>",
        '<rect width="640" height="420" fill="white"/>',
        _text(_LEFT, 28, f"{model}, judged by {fit.judge}", "start", 'font-size="16" font-weight="bold"'),
        _text(_LEFT, 50, summary, "start", f'fill="{_ORANGE}"'),
        *(
            f'<path d="M{_LEFT} {y(level / 100)}H{_RIGHT}" stroke="#ddd"/>'
            + _text(_LEFT - 8, y(level / 100) + 4, f"{level}%", "end")
            for level in range(low, high + 1, step)
        ),
        *(_text(x(share / 100), _BOTTOM + 20, f"{share}%") for share in range(0, 101, 20)),
        _text(x(0.5), _BOTTOM + 45, "Share of triplets sent to the judge"),
        _text(20, middle, "Accuracy", "middle", f'transform="rotate(-90 20 {middle})"'),
        f'<polyline points="{line}" fill="none" stroke="{_BLUE}" stroke-width="2"/>',
        f'<circle cx="{x(best.share)}" cy="{y(best.accuracy)}" r="5" fill="{_ORANGE}"/>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def _text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'
