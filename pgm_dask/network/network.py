"""The plain arrays behind both Bayesian and dependency networks: bins, a graph, and a CPD for each variable.

That is all that inference reads. What the training rows showed is kept apart, in `case_counts` and `diagnostics`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.model_file import stored
from pgm_dask.network.cpds import CPD
from pgm_dask.network.graph import Graph


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    schema: Schema
    binnings: tuple[Binning, ...]  # a variable's states are its bins
    graph: Graph
    cpds: tuple[CPD, ...]  # each reads only its variable's parents, though a tree need not read them all
    smooth: bool
    interventions: tuple[tuple[int, int | Floats], ...] = ()  # (variable, its cells' chances; in format 1, its cell)

    @cached_property
    def sizes(self) -> Ints:
        """The number of states of each variable."""
        return np.array([binning.size for binning in self.binnings])

    @cached_property
    def shares(self) -> list[Floats]:
        """P(cell | state) for each variable."""
        shares = [binning.shares(v, self.smooth) for v, binning in zip(self.schema, self.binnings, strict=True)]
        for variable, cells in self.interventions:
            binning = self.binnings[variable]
            chances = (np.arange(len(binning.of_cell)) == cells) * 1.0 if isinstance(cells, int) else cells
            totals = binning.totals(chances)[binning.of_cell]
            np.divide(chances, totals, out=shares[variable], where=totals > 0)
        return shares
