"""Files, folders and data frames, read as stories and triplets."""

from storykin.reading.aspects import AspectTable, read_aspects
from storykin.reading.columns import find_column
from storykin.reading.objects import as_stories, as_triplets
from storykin.reading.rows import Rows, Skipped, holds_triplets, read_all_stories, read_stories, read_triplets
from storykin.reading.tables import ReadOptions

__all__ = [
    "AspectTable",
    "ReadOptions",
    "Rows",
    "Skipped",
    "as_stories",
    "as_triplets",
    "find_column",
    "holds_triplets",
    "read_all_stories",
    "read_aspects",
    "read_stories",
    "read_triplets",
]
