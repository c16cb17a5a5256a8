"""Users' names and values, and figures, as short pieces of plain text."""

import math
from datetime import datetime
from typing import Any

import pandas as pd

from pgm_dask.core.ranges import text
from pgm_dask.core.words import printable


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
