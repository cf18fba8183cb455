"""A stored collection of stories: index it, search it, and find its duplicates."""

from storykin.library.columns import Column
from storykin.library.duplicates import Duplicate
from storykin.library.filters import OPERATORS, Filter, Where
from storykin.library.folder import LibraryError
from storykin.library.library import Library
from storykin.library.planning import Changes
from storykin.library.search import Hit

__all__ = ["OPERATORS", "Changes", "Column", "Duplicate", "Filter", "Hit", "Library", "LibraryError", "Where"]
