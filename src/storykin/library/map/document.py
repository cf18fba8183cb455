"""A map as one HTML file that needs nothing else."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from storykin.library.columns import Column, cell_text
from storykin.library.map.projection import Points
from storykin.library.search import title_of
from storykin.stories import Story

ASSETS = files(__package__) / "assets"

# The characters that the file spends on stories, and on their other columns.
TEXT_BUDGET = 32_000_000
_CELL_BUDGET = 16_000_000
_SHORTEST_CUT = 80
_CUT_MARK = " […] "


def render(stories: Sequence[Story], points: Points, columns: Sequence[Column], heading: Mapping[str, Any]) -> str:
    """Users' text goes in as compressed JSON, which the script shows as text and never hands to plotly."""
    texts = [story.text for story in stories]
    cells = [[cell_text(story.fields.get(column.name)) or "" for story in stories] for column in columns]
    text_room = _room([len(text) for text in texts], TEXT_BUDGET)
    cell_room = _room([len(cell) for column in cells for cell in column], _CELL_BUDGET)
    data = {
        **heading,
        "x": points[:, 0].tolist(),
        "y": points[:, 1].tolist(),
        "ids": [story.id for story in stories],
        "titles": [_cut(title_of(story) or "", cell_room) for story in stories],
        "texts": [_cut(text, text_room) for text in texts],
        "abridged": [row for row, text in enumerate(texts) if len(text) > text_room],
        "columns": [
            {"name": column.name, "type": column.type, "cells": [_cut(cell, cell_room) for cell in values]}
            for column, values in zip(columns, cells, strict=True)
        ],
    }
    packed = gzip.compress(json.dumps(data, ensure_ascii=False).encode(), compresslevel=6, mtime=0)
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    script = _asset("dom.js") + _asset("colours.js") + _asset("map.js")
    return Template(_asset("map.html")).substitute(
        allowed_scripts=f"{_hash(plotly)} {_hash(script)}",
        style=_asset("theme.css") + _asset("map.css"),
        data=base64.b64encode(packed).decode(),
        plotly=plotly,
        script=script,
    )


def _room(lengths: Sequence[int], budget: int) -> int:
    """The greatest length to which the longest texts can be cut, so that all fit in the budget."""
    ordered = np.sort(lengths)
    if ordered.sum() <= budget:
        return budget
    left = budget - (np.cumsum(ordered) - ordered)
    return max(int((left // np.arange(len(ordered), 0, -1)).max()), _SHORTEST_CUT)


def _cut(text: str, room: int) -> str:
    """A story's ending matters as much as its start, so the middle goes."""
    if len(text) <= room:
        return text
    half = (room - len(_CUT_MARK)) // 2
    start, end = text[:half], text[-half:]
    return start.rsplit(" ", 1)[0] + _CUT_MARK + end.split(" ", 1)[-1]


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
