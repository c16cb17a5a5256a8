"""Sets a variable of a network to one value, and cuts it off from its parents."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.conditions import COLLECTIONS, event_of
from pgm_dask.columns.events import LineEvent
from pgm_dask.columns.ranges import Between
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.errors import QueryError
from pgm_dask.network.cpds import TableCPD
from pgm_dask.network.graph import Graph
from pgm_dask.network.network import Network

T = TypeVar("T")


def intervened(network: Network, index: int, value: Any) -> Network:
    variable, binning = network.schema[index], network.binnings[index]
    if isinstance(value, (Between, *COLLECTIONS)):
        raise QueryError(f"do sets {variable.name!r} to one value, not to {value!r}. Choose one.")
    event = event_of(variable, value).as_evidence()
    if not event.weights.any():
        raise QueryError(f"{variable.name!r} cannot take the value {value!r}. Choose one that it can.")
    cell = int(np.argmax(event.weights))
    if isinstance(event, LineEvent) and event.spans:
        (low, _), (high, _) = event.spans[0]
        variable, binning, cell = _with_own_cell(event.variable, binning, cell, low, high)
    certain = TableCPD((), np.eye(binning.size)[binning.of_cell[cell]])
    return dataclasses.replace(
        network,
        schema=dataclasses.replace(network.schema, variables=_replaced(network.schema.variables, index, variable)),
        binnings=_replaced(network.binnings, index, binning),
        graph=Graph(_replaced(network.graph.parents, index, ())),
        cpds=_replaced(network.cpds, index, certain),
        interventions=tuple((dict(network.interventions) | {index: cell}).items()),
    )


def _with_own_cell(
    variable: Gridded, binning: Binning, cell: int, low: float, high: float
) -> tuple[Variable, Binning, int]:
    """Cuts a point mass, or the unit around an integer, out of its cell. The parts stay in that cell's bin."""
    grid = variable.grid
    cuts = [low] * bool(low > grid.edges[cell]) + [high] * bool(high < grid.edges[cell + 1])
    own = cell + bool(low > grid.edges[cell])
    counts = np.insert(variable.counts, [cell] * len(cuts), 0)
    finer = dataclasses.replace(grid, edges=np.insert(grid.edges, cell + 1, cuts))
    of_cell = np.insert(binning.of_cell, [cell] * len(cuts), binning.of_cell[cell])
    return dataclasses.replace(variable, grid=finer, counts=counts), Binning(of_cell), own


def _replaced(items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])
