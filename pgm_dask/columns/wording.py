"""Groups of cells in a column's own values, such as a network's states and the conditions in a rule."""

from typing import Any

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.grid import Grid
from pgm_dask.columns.ranges import Between, Inclusive
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core.arrays import Bools, Ints
from pgm_dask.core.words import text

_INCLUSIVE: tuple[tuple[Inclusive, ...], ...] = (("neither", "right"), ("left", "both"))


def state_values(variable: Variable, binning: Binning) -> list[Any]:
    """What each bin holds, in a form that a question takes."""
    return [describe(variable, np.flatnonzero(binning.of_cell == state)) for state in range(binning.size)]


def describe(variable: Variable, cells: Ints) -> Any:
    """Some cells, in order, as one value, a range, or a frozenset of those."""
    if isinstance(variable, Gridded):
        on_line = cells[cells < variable.grid.size]
        runs = np.split(on_line, np.flatnonzero(np.diff(on_line) > 1) + 1)
        parts = [_range(variable, run[0], run[-1]) for run in runs if len(run)] + [None] * (len(cells) - len(on_line))
    else:
        assert isinstance(variable, Labelled)
        parts = [variable.values[cell] for cell in cells]
    return parts[0] if len(parts) == 1 else frozenset(parts)


def condition(variable: Variable, allowed: Bools) -> str:
    """Such as `sex = female`, `age >= 40` or `carrier not in {AA, UA}`."""
    cells = np.flatnonzero(allowed)
    if isinstance(variable, Labelled):
        values, last = variable.values, len(variable.labels) - 1
        if variable.kind == "integer" and 1 < len(cells) <= last and cells[-1] <= min(cells[0] + len(cells) - 1, last):
            low, high = (None if end in (0, last) else values[end] for end in cells[[0, -1]])
            return statement(variable.name, Between(low, high, "both"))
        if len(cells) > max(3, len(allowed) / 2):
            return f"{variable.name} not in {text(frozenset(values[cell] for cell in np.flatnonzero(~allowed)))}"
    return statement(variable.name, describe(variable, cells))


def statement(name: str, value: Any) -> str:
    """That a variable has this value, or one in this range or frozenset."""
    if isinstance(value, Between) and (value.low is None) != (value.high is None):
        return f"{name} {value}"
    return f"{name} {'in' if isinstance(value, Between | frozenset) else '='} {text(value)}"


def _range(variable: Gridded, first: int, last: int) -> Any:
    grid, step = variable.grid, variable.step
    ends = grid.edges[[first, last + 1]]
    closed = (not grid.is_point[first - 1], bool(grid.is_point[last]))
    if step:  # the first and last whole numbers or days inside
        ends, closed = (np.ceil(ends / step) - [0, 1]) * step, (True, True)
    ends = np.where(np.isinf(ends), np.nan, ends)
    values = variable.axis.values(ends) if step else variable.axis.statistics(ends)
    low, high = values.to_pylist()
    if ends[0] == ends[1]:
        return low
    low, high = _tidy(low, grid), _tidy(high, grid)
    return Between(low, high, _INCLUSIVE[closed[0]][closed[1]])


def _tidy(edge: Any, grid: Grid) -> Any:
    """Drops the rounding noise of 18.549999999999997, unless the edge is a point mass and must stay exact."""
    if not isinstance(edge, float) or edge in grid.edges[:-1][grid.is_point]:
        return edge
    return round(edge, 9 - int(np.log10(grid.tail_scale)))
