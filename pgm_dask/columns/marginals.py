"""A column's own distribution over its cells, with the sampling noise taken out."""

import numpy as np

from pgm_dask.columns.kernels.histograms import averaged_histogram
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.arrays import Floats, normalised

_BIN_COST = 3.5  # nats
_LONGEST_BIN = 24  # cells


def smooth_marginal(variable: Variable, counts: Floats) -> Floats:
    """Labels, point masses and cells beyond the data get their pseudo-counts. The others share the rows they have."""
    smoothed = counts + variable.pseudo_counts()
    if isinstance(variable, Gridded):
        widths = np.diff(variable.grid.edges)
        stretches = np.flatnonzero((widths > 0) & (widths < np.inf) & (np.cumsum(counts[: len(widths)]) > 0))
        expected = averaged_histogram(counts[stretches], widths[stretches], _BIN_COST, _LONGEST_BIN)
        smoothed[stretches] = expected * (counts[stretches].sum() + 0.5) / (expected.sum() or 1.0)
    return normalised(smoothed)
