"""Sets a variable of a network to one value, and cuts it off from its parents."""

import dataclasses
from typing import Any, TypeVar

import numpy as np

from pgm_dask.columns.conditions import COLLECTIONS, event_of
from pgm_dask.columns.events import LineEvent
from pgm_dask.columns.ranges import Between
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
    if isinstance(event, LineEvent) and event.intervals:
        (position, _), _ = event.intervals[0]
        variable = dataclasses.replace(event.variable, grid=event.variable.grid.pinned(position))
    certain = TableCPD((), np.eye(binning.size)[binning.of_cell[cell]])
    return dataclasses.replace(
        network,
        schema=dataclasses.replace(network.schema, variables=_replaced(network.schema.variables, index, variable)),
        graph=Graph(_replaced(network.graph.parents, index, ())),
        cpds=_replaced(network.cpds, index, certain),
        interventions=tuple((dict(network.interventions) | {index: cell}).items()),
    )


def _replaced(items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    return (*items[:index], item, *items[index + 1 :])
