"""Compares two sets of rows along each cell of a number. Codes are as in `pairs`."""

import math

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inner, kernel

Rows = tuple[Codes, Codes, Floats]  # as given, as asked about, and their weights if they have any


@kernel
def strongest_evidence(
    observed: Rows, drawn: Rows, pairs: Ints, sizes: Ints, accumulates: Bools, miss: float, out: Floats
) -> None:
    """For each (given, variable), the most evidence that two rates which lie over `miss` apart differ.

    The rates are those of both sets in a run of 1, 2, 4... cells, and the observed ones in two neighbouring runs,
    which must lie twice as far apart for each cell. `sizes` is (2, variables): as given, and as asked about.
    """
    for pair in range(len(pairs)):
        given, variable = pairs[pair, 0], pairs[pair, 1]
        cells, values, length, best = sizes[0, given], sizes[1, variable], 1, 0.0
        own, other = np.zeros((cells + 1, values + 1)), np.zeros((cells + 1, values + 1))
        _tally(observed[0][given], observed[1][variable], observed[2], accumulates[variable], own)
        _tally(drawn[0][given], drawn[1][variable], drawn[2], accumulates[variable], other)
        while cells > 1:
            for cell in range(cells - 1):
                best = _evidence(own[cell], own[cell + 1], 2 * miss * length, best)
            for cell in range(cells):
                best = _evidence(own[cell], other[cell], miss, best)
                for value in range(values + 1):  # on to runs of twice the length
                    own[cell // 2, value] = own[cell, value] + cell % 2 * own[cell // 2, value]
                    other[cell // 2, value] = other[cell, value] + cell % 2 * other[cell // 2, value]
            cells, length = (cells + 1) // 2, 2 * length
        out[pair] = best


@inner
def _tally(cells: Codes, values: Codes, weights: Floats, accumulates: bool, table: Floats) -> None:
    """By cell: the rows with each value, or with any up to it, and last all that have a value."""
    for row in range(len(cells)):
        table[cells[row], values[row]] += weights[row] if len(weights) else 1.0
    for cell in range(len(table)):
        total = 0.0
        for value in range(table.shape[1] - 1):
            total += table[cell, value]
            if accumulates:
                table[cell, value] = total
        table[cell, -1] = total


@inner
def _evidence(a: Floats, b: Floats, miss: float, best: float) -> float:
    """The log-likelihood ratio of two rates against one, or half of chi-square if less: that spares most logarithms."""
    m, n = a[-1], b[-1]
    for value in range(len(a) - 1):
        gap, hits = a[value] * n - b[value] * m, a[value] + b[value]
        spread = 2 * m * n * hits * (m + n - hits)
        if gap * gap * (m + n) > best * spread and abs(gap) > miss * m * n:
            ratio = _fit(a[value], m) + _fit(b[value], n) - _fit(hits, m + n)
            best = max(best, min(ratio, gap * gap * (m + n) / spread))
    return best


@inner
def _fit(hits: float, rows: float) -> float:
    return hits * math.log(hits / rows) + (rows - hits) * math.log(1 - hits / rows) if 0 < hits < rows else 0.0
