"""Cutting a table, by decoded size, into stripes of rows and groups of columns.

The sources plan their read tasks by it. It sees only sizes, never values.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TILE_BYTES = 80_000_000  # a few per thread fit a worker of 1.5 GB, with the decoder's own buffers
SMALLEST_TILE_BYTES = 2_000_000  # below this, a task costs more than it saves
NARROWEST = 4  # bytes that a value counts for at least: decoding and coding widen booleans and small integers


class Extent(NamedTuple):
    """Rows `start:stop` of one part. A part is what is best read whole: a row group, a chunk, a partition."""

    part: int
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


def tile_budget(total_bytes: float, threads: int) -> float:
    """The bytes to aim for in a tile: a share for each thread, within the two limits."""
    return min(TILE_BYTES, max(SMALLEST_TILE_BYTES, total_bytes / threads))


def cut(rows: Sequence[int], sizes: NDArray[np.float64]) -> list[Extent]:
    """Each part as one extent, or as several equal ones if it passes TILE_BYTES. Both arguments are by part."""
    extents = []
    for part, count in enumerate(rows):
        pieces = min(count, max(1, math.ceil(sizes[part] / TILE_BYTES)))
        extents += [Extent(part, count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]
    return extents


def pack(sizes: NDArray[np.float64], budget: float) -> list[slice]:
    """Runs of neighbours of about `budget` bytes; only an item that is alone can pass TILE_BYTES."""
    runs, start, filled = [], 0, 0.0
    for index, size in enumerate(sizes.tolist()):
        if index > start and (filled >= budget or filled + size > TILE_BYTES):
            runs.append(slice(start, index))
            start, filled = index, 0.0
        filled += size
    return [*runs, slice(start, len(sizes))] if len(sizes) else []


def tiles(sizes: NDArray[np.float64], threads: int) -> tuple[list[slice], list[slice]]:
    """The runs of parts and the groups of columns, from decoded bytes (parts, columns).

    Columns are cut where a tile would be too large, or where there are too few runs to keep the threads busy.
    """
    budget = tile_budget(sizes.sum(), threads)
    runs = pack(sizes.sum(axis=1), budget)
    largest = np.max([sizes[run].sum(axis=0) for run in runs], axis=0)
    return runs, pack(largest, budget if len(runs) < threads else TILE_BYTES)
