"""Cell values, made safe for every later stage."""

import datetime
import math
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def clean_text(text: str) -> str:
    """One spelling of accents, spaces and line ends, with no NUL or lone surrogate to crash a later stage."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\0", " ")


def json_safe(value: Any) -> Any:
    """The value as JSON can hold it: text trimmed, dates as ISO text, every kind of missing value as None."""
    if isinstance(value, str):
        return clean_text(str(value)).strip()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return None
        return int(value) if isinstance(value, Decimal) and value == int(value) else float(value)
    if isinstance(value, Mapping):
        return {clean_text(str(key)): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, bytes):
        return json_safe(value.decode(errors="backslashreplace"))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return json_safe(value.tolist())
    return clean_text(str(value))


def as_text(value: Any) -> str | None:
    """An id or a label as text, or None if it is blank. The number 333.0 is "333"."""
    value = json_safe(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value) or None


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


def shortened(text: str, length: int = 40) -> str:
    """The start of a text, on one line, for a message."""
    line = " ".join(text[: length + 1].split())
    return line if len(text) <= length else f"{line[:length]}..."
