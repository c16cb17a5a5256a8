"""The two tables that a tree is learned from: all rows, for its leaves, and a sample of them, for its splits."""

import numpy as np

from pgm_dask.core.draws import stream
from pgm_dask.core.variables import Variable
from pgm_dask.engine.table import Table
from pgm_dask.learn.job import Job
from pgm_dask.stats.binning import MAX_LEVELS, Binning, levels

# Splits are searched on this many values, within these numbers of rows.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**25, 2**14, 2**20


def coded(job: Job) -> Table:
    """Splits read a variable's levels, a byte each; leaves count its cells, which may be more."""
    return job.code([_levels(variable) for variable in job.schema], keep_cells=True)


def _levels(variable: Variable) -> Binning:
    """Where there is room, empty cells are levels too, so that a threshold can lie in the middle of a gap."""
    fits = variable.size <= MAX_LEVELS
    return Binning(np.arange(variable.size, dtype=np.int32)) if fits else levels(variable, MAX_LEVELS)


def sample_of(table: Table, seed: int) -> Table:
    rows = int(np.clip(_SAMPLED_VALUES // len(table.schema), _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    return table.sample(rows, stream(seed, "splits"))
