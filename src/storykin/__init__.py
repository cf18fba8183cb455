"""Find stories that are alike as stories: in theme, course of action and outcome."""

import importlib
from typing import TYPE_CHECKING, Any

from storykin.errors import StorykinError
from storykin.stories import Story, Triplet

if TYPE_CHECKING:
    from storykin.evaluation import evaluate
    from storykin.library import Library
    from storykin.model import Comparison, Model, load
    from storykin.reading import read_stories, read_triplets

# Imported on first use, so that `import storykin` costs nothing.
_HOMES = {
    "Comparison": "model",
    "Library": "library",
    "Model": "model",
    "evaluate": "evaluation",
    "load": "model",
    "read_stories": "reading",
    "read_triplets": "reading",
}

__all__ = [
    "Comparison",
    "Library",
    "Model",
    "Story",
    "StorykinError",
    "Triplet",
    "evaluate",
    "load",
    "read_stories",
    "read_triplets",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'storykin' has no attribute '{name}'")
    return getattr(importlib.import_module(f"storykin.{_HOMES[name]}"), name)
