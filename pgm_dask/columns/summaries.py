"""Means, quantiles and modes of one variable, from (rows, cells) probabilities that an event has already cut down.

Means and quantiles are over the numbers alone: where None is a state, they assume that the variable applies.
"""

import numpy as np
import pyarrow as pa

from pgm_dask.columns.events import Event, LabelEvent, LineEvent, whole
from pgm_dask.columns.grid import TAIL_POWER
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.errors import QueryError

_ROUNDING = 1e-12  # a cumulative sum this close below a share has reached it


def require_numbers(event: Event, wanted: str) -> None:
    if event.variable.kind == "categorical":
        raise QueryError(
            f"{event.variable.name!r} is categorical, so it has no {wanted}. Use its probabilities or mode."
        )


def mean_positions(event: Event, probabilities: Floats) -> Floats:
    weights, means, _ = _pieces(event, probabilities)
    return np.asarray((weights * means).sum(axis=1) + _nan_where_empty(weights))


def means(event: Event, probabilities: Floats) -> pa.Array:
    positions = mean_positions(event, probabilities)
    if isinstance(event, LabelEvent):
        return pa.array(positions, from_pandas=True)
    return event.variable.axis.statistics(positions)


def deviations(event: Event, probabilities: Floats) -> Floats:
    weights, centres, variances = _pieces(event, probabilities)
    distances = centres - mean_positions(event, probabilities)[:, None]
    return np.asarray(np.sqrt((weights * (variances + distances**2)).sum(axis=1)))


def quantiles(event: Event, probabilities: Floats, shares: Floats) -> pa.Array:
    """For each row, the least value with at least its share of the mass at or below it."""
    weights, _, _ = _pieces(event, probabilities)
    if not weights.shape[1]:
        return pa.nulls(len(weights), event.variable.dtype)
    reached = np.cumsum(weights, axis=1)
    chosen = np.argmax((reached >= shares[:, None] * (1 - _ROUNDING)) & (weights > 0), axis=1)
    empty, top = reached[:, -1] == 0, shares == 1
    chosen[top] = weights.shape[1] - 1 - np.argmax(weights[top, ::-1] > 0, axis=1)  # however little lies there
    if isinstance(event, LabelEvent):
        return event.variable.decode(np.where(empty, event.variable.size, chosen))
    rows, (cells, lows, highs, _) = np.arange(len(chosen)), event.pieces
    own = np.where(empty, 1, weights[rows, chosen])
    inside = np.clip((shares - reached[rows, chosen] + own) / own - _ROUNDING * event.variable.grid.whole, 0, 1)
    with np.errstate(invalid="ignore"):  # the shares 0 and 1 lie at the far ends of the tails
        positions = event.variable.grid.quantile(cells[chosen], lows[chosen], highs[chosen], np.where(top, 1, inside))
    axis, positions = event.variable.axis, np.where(empty, np.nan, positions)
    return axis.values(positions) if event.variable.grid.whole else axis.statistics(positions)


def likeliest_cells(event: Event, probabilities: Floats) -> Ints:
    return np.asarray(np.argmax(probabilities * heights(event), axis=1))


def heights(event: Event) -> Floats:
    """What a cell's probability is multiplied by to rank its likeliest value.

    Densities are taken per standard deviation of the column, so that they compare with point masses in any unit.
    """
    heights = np.divide(event.peaks, event.weights, out=np.zeros(event.variable.size), where=event.weights > 0)
    if isinstance(event, LineEvent) and not (grid := event.variable.grid).whole:
        heights[: grid.size] *= np.where(grid.is_point, 1, grid.tail_scale)
    return heights


def _pieces(event: Event, probabilities: Floats) -> tuple[Floats, Floats, Floats]:
    """(rows, pieces) weights that sum to 1, or to 0 if no number is possible; each piece's mean and variance."""
    if isinstance(event, LabelEvent):
        centres: Floats = np.array(event.variable.labels.to_pylist(), float)
        variances: Floats = np.zeros(len(centres))
        weights = probabilities[:, : len(centres)]
    else:
        cells, lows, highs, shares = event.pieces
        weights = np.take(probabilities, cells, axis=1) * (shares / event.weights[cells])
        centres, variances = event.variable.grid.moments(cells, lows, highs)
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1), centres, variances


def _nan_where_empty(weights: Floats) -> Floats:
    return np.where(weights.any(axis=1), 0, np.nan)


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
