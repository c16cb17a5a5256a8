"""Users' text and values, as they are shown on a terminal or in a log and typed on a command line."""

from collections.abc import Sequence
from typing import Any

from pgm_dask.core.ranges import text

_JOINERS = "\u200c\u200d"  # part of the spelling in Persian, in Indic scripts and in emoji


def printable(words: str) -> str:
    """On one line, and with nothing that a terminal would obey or a page would hide."""
    return "".join(c if c.isprintable() or c in _JOINERS else c.encode("unicode_escape").decode() for c in words)


def words_for(values: Sequence[Any]) -> list[str]:
    """A different word for each of a variable's values. None is `null`, in brackets if a label is spelled so."""
    words = [None if value is None else _word(value) for value in values]
    null = "null"
    while null in words:
        null = f"({null})"
    return [null if word is None else word for word in words]


def _word(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return text(value) if isinstance(value, float) and float(text(value)) == value else str(value)
