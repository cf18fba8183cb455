"""Draw accuracy against speed from `speed.py`'s results: python benchmarks/chart.py RESULTS STORIES OUT.svg"""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

OURS, THEIRS = "#8c3a26", "#777777"


def main(results: str, stories: str, output: str) -> None:
    rows = {
        name: row for name, row in json.loads(Path(results).read_text()).items() if {"accuracy", stories} <= set(row)
    }
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, row in rows.items():
        speed, accuracy = row[stories]["per_second"], 100 * row["accuracy"]["accuracy"]
        colour = OURS if name.startswith("storykin") else THEIRS
        axes.vlines(speed, *(100 * end for end in row["accuracy"]["ci95"]), colors=colour, alpha=0.25)
        axes.scatter(speed, accuracy, color=colour, zorder=3)
        axes.annotate(
            name.replace(", ", "\n", 1),
            (speed, accuracy),
            (0, 7) if colour == OURS else (0, -23),
            textcoords="offset points",
            color=colour,
            ha="center",
            size=8,
        )
    axes.set(xscale="log", xlabel="Stories a second", ylabel="Accuracy (%), with 95% interval")
    axes.margins(x=0.15)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "storykin"}):
        figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
