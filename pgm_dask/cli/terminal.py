"""Plain text out. Whatever a name or label holds, it is shown and never obeyed."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pgm_dask.core.words import printable

_WIDEST_PADDED = 40  # one long label must not push every row off the screen


def say(line: str = "") -> None:
    """A result."""
    print(printable(line))


def say_json(facts: dict[str, Any]) -> None:
    """In ASCII, so that it fits any locale and holds nothing that a terminal would obey. Times become text."""
    print(json.dumps(facts, default=str, indent=2))


def tell(line: str) -> None:
    """Progress, a warning or an error."""
    print(printable(line), file=sys.stderr, flush=True)


def table(rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has a < or > for each column."""
    from rich.cells import cell_len

    texts = [[printable(text) for text in row] for row in rows]
    widths = [min(max(map(cell_len, column)), _WIDEST_PADDED) for column in zip(*texts, strict=True)]
    for row in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        padded = (gap + text if side == ">" else text + gap for text, gap, side in zip(row, gaps, align, strict=True))
        say("  " + "  ".join(padded).rstrip())


def short(value: Any, digits: int = 6) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
