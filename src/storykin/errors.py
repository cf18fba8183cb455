"""Failures that a user can act on. The command line prints each as one line, with no traceback."""

import errno
import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StorykinError(Exception):
    """An expected failure. Its message names the cause and the fix."""


class InputError(StorykinError, ValueError):
    """Stories, triplets or options that cannot be used as given."""


class ModelError(StorykinError):
    """A model or encoder that cannot be found, read or used for this job."""


def explained(error: StorykinError | OSError) -> str:
    """The one line that a user sees."""
    if isinstance(error, StorykinError):
        return str(error)
    where = f": {error.filename}" if error.filename else ""
    if error.errno in DISK_FULL:
        return f"{os.strerror(error.errno)}{where}. Free some space, or write elsewhere."
    return f"{error.strerror or error}{where}."


def first_line(error: Exception) -> str:
    """The start of another library's error, to quote in one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def first_fault(error: "ValidationError") -> str:
    """Where a record or a set of settings first breaks its rules, and how."""
    fault = error.errors()[0]
    place, message = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise StorykinError(
            f"This needs {module}, from the '{extra}' extra. In storykin's folder, run: pip install '.[{extra}]'"
        ) from error
