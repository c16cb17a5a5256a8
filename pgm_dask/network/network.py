"""A CPD for each variable: the plain arrays behind both Bayesian and dependency networks."""

import graphlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.model_file import stored
from pgm_dask.network.cpds import CPD


@stored("dependence")
@dataclass(frozen=True, eq=False)
class Dependence:
    """Every pair of binned variables in the training rows that have both. (variables, variables), symmetric."""

    information: Floats  # mutual information in nats
    p_values: Floats  # of the G-test of independence


@stored("deleted_edge")
@dataclass(frozen=True)
class DeletedEdge:
    """An edge of the dependency network that the Bayesian network lacks."""

    parent: int
    child: int
    reason: str


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    schema: Schema
    binnings: tuple[Binning, ...]  # a variable's states are its bins
    cpds: tuple[CPD, ...]
    smooth: bool
    dependence: Dependence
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

    @property
    def edges(self) -> list[tuple[int, int]]:
        return [(parent, child) for child, cpd in enumerate(self.cpds) for parent in cpd.parents]


def parents_first(parents: Sequence[Sequence[int]]) -> list[int]:
    """A topological order of an acyclic graph."""
    return list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())
