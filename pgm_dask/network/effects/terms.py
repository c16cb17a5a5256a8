"""The columns that stand for a confounder in a regression. They follow its values, since bins would leave some of its
confounding in place.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.columns.binning import MAX_LEVELS, is_ordered, levels
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.arrays import Floats, Ints

_FEWEST_KNOTS, _MOST_KNOTS = 4, 10  # between these they grow as the fifth root of the rows: 5 for a thousand
_MOST_FLAGS = 4


class Values(NamedTuple):
    """One column of the rows."""

    variable: Variable
    cells: Ints  # the variable's size where it is not observed
    numbers: Floats  # NaN where there is none

    def take(self, rows: Ints) -> "Values":
        return Values(self.variable, self.cells[rows], self.numbers[rows])


class Terms(NamedTuple):
    """(rows, columns) each, with mean 0."""

    trends: Floats  # a number itself, or indicators of labels
    bends: Floats  # what a spline adds to a straight line


def terms_of(values: Values) -> Terms:
    """Labels get indicators. A number gets a natural cubic spline, and an indicator for None and each odd value."""
    variable, cells, numbers = values
    knots = int(np.clip(round(len(cells) ** 0.2) + 1, _FEWEST_KNOTS, _MOST_KNOTS))
    if not is_ordered(variable) or (not isinstance(variable, Gridded) and variable.size <= knots):
        codes = levels(variable, MAX_LEVELS).of_cell[cells]
        held, rows = np.unique(codes, return_counts=True)
        return Terms(_centred(codes[:, None] == np.delete(held, rows.argmax())), np.empty((len(cells), 0)))
    is_odd = np.isin(cells, variable.far) | np.isnan(numbers)
    if isinstance(variable, Gridded):  # such as the zeros of an amount
        is_odd |= variable.grid.is_spike[variable.grid.segments(numbers)]
    odd, rows = np.unique(cells[is_odd], return_counts=True)
    flags = (cells[:, None] == odd[np.argsort(-rows, kind="stable")[:_MOST_FLAGS]]) & is_odd[:, None]
    # A far value stays on the line as well: it may be no sentinel but the end of a long tail.
    plain = numbers[~is_odd] if (~is_odd).any() else np.zeros(1)
    line = np.where(flags.any(axis=1) | np.isnan(numbers), np.median(plain), numbers)
    flags = np.column_stack([flags, np.isnan(numbers)]) if np.isnan(numbers[~flags.any(axis=1)]).any() else flags
    curves = _orthonormal(_spline(line, np.unique(np.quantile(plain, np.linspace(0.03, 0.97, knots)))))
    return Terms(np.column_stack([curves[:, :1], _centred(flags)]), curves[:, 1:])


def most_terms(variable: Variable) -> int:
    return _MOST_KNOTS if is_ordered(variable) else min(variable.size, MAX_LEVELS)


def _spline(x: Floats, knots: Floats) -> Floats:
    """x, then the truncated powers that keep a cubic spline straight beyond its outer knots."""
    span = knots[-1] - knots[0] or np.ptp(x) or 1.0
    x, knots = (x - knots[0]) / span, (knots - knots[0]) / span
    inside = np.minimum(x, 1)[:, None] - knots[:-1]
    powers = np.maximum(inside, 0) ** 3 / (1 - knots[:-1])
    beyond = 3 * np.maximum(x - 1, 0)[:, None] * (knots[-2:-1] - knots[:-2])
    return np.column_stack([x, powers[:, :-1] - powers[:, -1:] + beyond])


def _orthonormal(columns: Floats) -> Floats:
    """In order, each with variance 1, and without those that add nothing."""
    centred = _centred(columns)
    basis, triangle = np.linalg.qr(centred)
    lengths = np.linalg.norm(centred, axis=0)[: basis.shape[1]]
    return np.asarray(basis[:, np.abs(np.diag(triangle)) > 1e-7 * lengths] * np.sqrt(len(columns)))


def _centred(columns: np.ndarray) -> Floats:
    return np.asarray(columns - columns.mean(axis=0))
