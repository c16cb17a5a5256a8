"""From the likeliest cells to the likeliest values."""

import heapq
from typing import Any

import numpy as np

from pgm_dask.core.arrays import Ints
from pgm_dask.core.axis import python_values
from pgm_dask.core.events import Event, LineEvent
from pgm_dask.core.schema import Schema

Assignment = dict[str, Any]
Ranked = list[tuple[Assignment, float]]


def assignments(schema: Schema, events: list[Event], best: list[tuple[Ints, float]], k: int) -> Ranked:
    """The k best. A cell may hold several integers, so one assignment of cells can give several of values."""
    cells = np.stack([own for own, _ in best], axis=1)
    modes = {event.variable.name: python_values(event.modes(own)) for event, own in zip(events, cells, strict=True)}
    found: Ranked = []
    for rank, (own, score) in enumerate(best):
        variants: Ranked = [({name: modes[name][rank] for name in schema.columns}, float(score))]
        for event, cell in zip(events, own.tolist(), strict=True):
            if k > 1 and isinstance(event, LineEvent) and event.variable.grid.whole and cell < event.variable.grid.size:
                variants = _varied(variants, event, cell, k)
        found += variants
    return _best(found, k)


def _varied(variants: Ranked, event: LineEvent, cell: int, k: int) -> Ranked:
    positions, logs = event.likeliest_integers(cell, k)
    options = list(zip(event.variable.axis.values(positions).to_pylist(), (logs - logs[0]).tolist(), strict=True))
    # The i-th variant with the j-th integer is no better than i x j others.
    return _best(
        [
            (values | {event.variable.name: value}, score + loss)
            for rank, (values, score) in enumerate(variants, 1)
            for value, loss in options[: k // rank]
        ],
        k,
    )


def _best(found: Ranked, k: int) -> Ranked:
    return heapq.nlargest(k, found, key=lambda item: item[1])
