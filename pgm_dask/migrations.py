"""Builds today's objects from the records of earlier model files. Each function takes one old record's fields."""

from typing import Any, NamedTuple

import numpy as np

from pgm_dask.columns.grid import TAIL_POWER, Grid
from pgm_dask.columns.step import Step
from pgm_dask.columns.variables import Gridded, Labelled
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.model_file import Migrations
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.cpds import CPD, TableCPD, TreeCPD
from pgm_dask.network.dependency_network import DependencyNetwork
from pgm_dask.network.diagnostics import Dependence, Diagnostics
from pgm_dask.network.graph import Graph
from pgm_dask.network.network import Network


class _Line(NamedTuple):
    """In version 1 a numeric cell was one stretch or one value, the tails included."""

    grid: Grid
    never_negative: bool


def _grid(edges: Floats, tail_scale: float, whole: bool, never_negative: bool) -> _Line:
    lows, highs, cells = edges[:-1], edges[1:], np.arange(len(edges) - 1)
    step, scales = Step() if whole else None, (tail_scale, tail_scale)
    grid = Grid(lows, highs, cells, np.zeros(len(cells)), lows == highs, edges, scales, tail_scale, step, float(whole))
    return _Line(grid, never_negative)


def _gridded_variable(grid: _Line, counts: Ints, **fields: Any) -> Gridded:
    """Smoothing added half a row to each cell, and less to those between zero and the least value."""
    added = np.full(len(counts), 0.5)
    if grid.never_negative:
        edges = grid.grid.edges[1 : np.argmax(counts[1:] > 0) + 2]
        below = (1 + (edges[-1] - edges) / grid.grid.scale) ** -TAIL_POWER
        added[1 : len(edges)] *= np.diff(below) / np.diff(below).sum()
        added[0] = 1e-9 * below[0]
    return Gridded(grid=grid.grid, counts=counts, smoothed=counts + added, plain_fills=True, **fields)


def _labelled_variable(counts: Ints, **fields: Any) -> Labelled:
    return Labelled(counts=counts, smoothed=counts + 0.5, plain_fills=True, **fields)


class _Family(NamedTuple):
    """In version 1 a CPD also held its variable's parents and its counts."""

    cpd: CPD
    parents: tuple[int, ...]
    rows: Floats


def _table_cpd(rows: Floats, **fields: Any) -> _Family:
    return _Family(TableCPD(**fields), fields["parents"], rows)


def _tree_cpd(rows: Floats, required: tuple[int, ...], **fields: Any) -> _Family:
    cpd = TreeCPD(**fields)
    return _Family(cpd, tuple(sorted({*cpd.parents, *required})), rows)


def _dependence(information: Floats, p_values: Floats) -> Dependence:
    keys = np.flatnonzero(np.triu(np.ones(information.shape, bool), 1))
    return Dependence(len(information), keys, information.ravel()[keys], p_values.ravel()[keys])


def _network(
    cpds: tuple[_Family, ...], dependence: Dependence, **fields: Any
) -> tuple[Network, CaseCounts, Dependence]:
    own, parents, rows = zip(*cpds, strict=True)
    drawn = any(variable.nulls for variable in fields["schema"])
    return Network(graph=Graph(parents), cpds=own, **fields), CaseCounts(rows, drawn), dependence


def _bayesian_network(network: Any, training: Any, deleted: Any, reversible: Any) -> BayesianNetwork:
    return BayesianNetwork(network[0], training, network[1], Diagnostics(network[2], deleted, reversible))


def _dependency_network(network: Any, training: Any) -> DependencyNetwork:
    return DependencyNetwork(network[0], training, CaseCounts(network[1].rows), Diagnostics(network[2]))


MIGRATIONS: Migrations = {
    1: {
        "grid": _grid,
        "gridded_variable": _gridded_variable,
        "labelled_variable": _labelled_variable,
        "table_cpd": _table_cpd,
        "tree_cpd": _tree_cpd,
        "dependence": _dependence,
        "network": _network,
        "bayesian_network": _bayesian_network,
        "dependency_network": _dependency_network,
    }
}
