"""Users' text and values, as they are shown on a terminal or in a log and typed on a command line."""

import csv
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pgm_dask.core.errors import SettingsError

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
    is_short = isinstance(value, frozenset) or (isinstance(value, float) and float(text(value)) == value)
    return text(value) if is_short else str(value)


def label(value: Any, most: int | None = None) -> str:
    """A value with nothing invisible in it. Past `most` characters it loses its middle, as names often differ late."""
    shown = printable(text(value))
    shown = shown if shown.strip() else f'"{shown}"'
    if most is None or len(shown) <= most:
        return shown
    tail = most // 3
    return f"{shown[: most - tail - 1]}…{shown[-tail:]}"


def figure(value: Any) -> str:
    """A number to about three digits, or a time to the second."""
    import pandas as pd  # which `--help` does without

    if pd.isna(value):
        return ""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else label(value).partition(".")[0]


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 < share < 1 - 1e-9 else f"{share:.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def text(value: Any) -> str:
    """A value, range or set for people to read."""
    if isinstance(value, frozenset):
        return "{" + ", ".join(map(text, sorted(value, key=_numbers_first))) + "}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _numbers_first(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, int | float) else (True, text(value))


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def items(text: str) -> list[str]:
    """Separated by commas, and quoted as in CSV where they hold one."""
    try:
        return next(csv.reader([text], skipinitialspace=True), [])
    except csv.Error:
        raise SettingsError(f"Cannot read {text!r} as a list. Put double quotes around each item.") from None


def number(text: str) -> int | float | str:
    """Other text stays as it is, for the learner to read as a date or to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
