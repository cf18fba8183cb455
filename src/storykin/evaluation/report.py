"""Results as JSON, and as tables to read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from storykin.evaluation.results import Result, paired_test

_HEADINGS = {"ci95": "95% interval", "p_at_1": "P@1", "mrr": "MRR", "mrr_ci95": "95% interval"}


def as_json(results: Sequence[Result], by: str | None = None) -> dict[str, Any]:
    """One result's figures; or those of several, with each tested against the first."""
    models = [
        {"model": result.name}
        | result.figures()
        | ({"by": {value: part.figures() for value, part in result.by(by).items()}} if by else {})
        for result in results
    ]
    if len(models) == 1:
        return models[0]
    return {"models": models, "paired": [asdict(paired_test(one, results[0])) for one in results[1:]]}


def as_text(results: Sequence[Result], by: str | None = None) -> str:
    rows = []
    for result in results:
        rows.append({"model": result.name} | result.figures())
        parts = result.by(by) if by else {}
        rows += [{"model": f"  {value}"} | part.figures() for value, part in parts.items()]
    if all(set(row.get("decided_by", ())) <= {"embedding"} for row in rows):
        rows = [{key: value for key, value in row.items() if key != "decided_by"} for row in rows]
    tests = [paired_test(one, results[0]) for one in results[1:]]
    lines = [
        f"{test.model} against {test.baseline}: {100 * test.difference:+.1f} points "
        f"({100 * test.ci95[0]:+.1f} to {100 * test.ci95[1]:+.1f}), "
        f"{test.wins} won and {test.losses} lost, p = {test.p:.2g}"
        for test in tests
    ]
    return "\n\n".join(filter(None, (table(rows), "\n".join(lines))))


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows of figures in aligned columns."""
    lines = [[_HEADINGS.get(key, key.replace("_", " ")) for key in rows[0]]]
    lines += [[_shown(key, value) for key, value in row.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _shown(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, tuple):
        return " to ".join(_shown(key, end) for end in value)
    if isinstance(value, dict):
        return ", ".join(f"{name} {count:,}" for name, count in value.items())
    if isinstance(value, float):
        return f"{value:.3f}" if key in ("d", "mrr", "mrr_ci95") else f"{value:.1%}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))
