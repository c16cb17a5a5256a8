"""How unlikely a value is, on a scale that is the same for every column."""

import numpy as np

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.events import whole
from pgm_dask.core.grid import TAIL_POWER
from pgm_dask.core.variables import Gridded, Variable
from pgm_dask.stats.summaries import heights

_TIE = 1 + 1e-9


def surprises(variable: Variable, probabilities: Floats, cells: Ints, positions: Floats | None) -> Floats:
    """-log P(a value at most as likely as the row's own), from (rows, cells) probabilities."""
    event = whole(variable)
    tops = probabilities * heights(event)
    own = tops[np.arange(len(cells)), cells]
    if not isinstance(variable, Gridded):
        counted = (tops <= own[:, None] * _TIE).astype(float)
    else:
        assert positions is not None
        grid, on_line = variable.grid, np.flatnonzero(cells < variable.grid.size)
        own[on_line] *= np.exp(grid.log_density(cells[on_line], positions[on_line])) / event.peaks[cells[on_line]]
        counted = (tops <= own[:, None] * _TIE).astype(float)
        for tail in (0, grid.size - 1):  # the share of a tail whose density is below a given one
            ratio = np.divide(own, tops[:, tail], out=np.ones(len(own)), where=tops[:, tail] > own)
            counted[:, tail] = ratio ** (TAIL_POWER / (TAIL_POWER + 1))
    with np.errstate(divide="ignore"):
        return np.asarray(np.maximum(-np.log((probabilities * counted).sum(axis=1)), 0) + 0.0)
