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
    interventions: tuple[tuple[int, int], ...] = ()  # (variable, the one cell that it is set to)

    @cached_property
    def sizes(self) -> Ints:
        """The number of states of each variable."""
        return np.array([binning.size for binning in self.binnings])

    @cached_property
    def shares(self) -> list[Floats]:
        """P(cell | state) for each variable."""
        shares = [binning.shares(v, self.smooth) for v, binning in zip(self.schema, self.binnings, strict=True)]
        for variable, cell in self.interventions:
            of_cell = self.binnings[variable].of_cell
            shares[variable][of_cell == of_cell[cell]] = 0
            shares[variable][cell] = 1
        return shares
