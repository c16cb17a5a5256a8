"""The few numbers that stand for a variable's bin in an additive fit, so that 64 bins cost no more than 4."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pgm_dask.columns.binning import Binning, is_ordered, stands_alone
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Bools, Codes, Floats, Ints, normalised
from pgm_dask.learning.pooling import cross_counts

MOST_FEATURES = 6  # of one variable. What labels hold beyond them is left to the pair tables of `additive`
_NEW_SHARE = 0.02  # of its variance that a feature must have beyond those before it


@dataclass(frozen=True, eq=False)
class Features:
    basis: Floats  # (bins, features), with mean 0 over the rows
    trends: int  # how many of the first features rise with a number; 1 for two labels, and 0 for more
    joined: Bools  # by bin: whether it is like its neighbours, as no label, spike or None is
    means: Floats | None  # of a number in each bin but None's

    @cached_property
    def by_code(self) -> Floats:
        """The basis as float32, with a last row for a null."""
        return np.pad(self.basis, [(0, 1), (0, 0)]).astype(np.float32)

    @property
    def freedom(self) -> int:
        """Of an effect. Labels that were reduced chose their features from the rows, so they all count."""
        return self.basis.shape[1] if self.means is not None else len(self.basis) - 1


def _features(variable: Variable, binning: Binning) -> Features:
    rows = binning.totals(variable.counts) + 0.1
    shares = normalised(rows)
    if not is_ordered(variable) or binning.size <= 2:
        means = _bin_means(variable, binning, variable.outliers) if is_ordered(variable) else None
        return Features(_contrasts(shares), int(binning.size == 2), np.zeros(binning.size, bool), means)
    numbers = binning.size - variable.null_is_state
    is_alone = binning.totals(stands_alone(variable) * variable.counts) > 0.9 * rows
    is_alone[numbers:] = True
    # Polynomials of the normal score bend as most dependence does. The number itself keeps sums and means linear.
    scores = normal_scores(rows[:numbers])
    halves = _bin_means(variable, binning, variable.far) / 2
    own = (halves - halves[0]) / (halves[-1] - halves[0] or 1.0)
    curves = [
        np.append(curve, [np.average(curve, weights=rows[:numbers])] * variable.null_is_state)
        for curve in (scores, own, scores**2, scores**3)
    ]
    flags = [np.arange(binning.size) == alone for alone in np.argsort(-rows * is_alone)[: min(is_alone.sum(), 2)]]
    trends = _orthonormal(curves[:2], shares).shape[1]
    basis = _orthonormal([*curves[:2], *flags, *curves[2:]], shares)
    return Features(basis, trends, ~is_alone, _bin_means(variable, binning, variable.outliers))


def has_heavy_tail(variable: Variable, binning: Binning) -> bool:
    """Whether one row in an outer bin would move the mean of a thousand ordinary ones by their standard error."""
    if not is_ordered(variable) or binning.size - variable.null_is_state < 3:
        return False
    halves = _bin_means(variable, binning, variable.outliers) / 2
    rows = binning.totals(variable.smoothed)[: len(halves)]
    low, high = np.quantile(halves, [0.16, 0.84], weights=rows, method="inverted_cdf")
    return bool(high > low and np.ptp(halves) / 16 > high - low)


def normal_scores(rows: Floats) -> Floats:
    """The place of each of some ordered bins' middle row in a standard normal distribution."""
    return np.asarray(ndtri((np.cumsum(rows) - rows / 2) / rows.sum()))


def all_features(
    schema: Schema, binnings: Sequence[Binning], codes: Codes, partners: Sequence[Sequence[int]]
) -> list[Features]:
    """Many labels are cut down to the directions in which they differ most beside their `partners`, in these rows."""
    features = [_features(*pair) for pair in zip(schema, binnings, strict=True)]
    for v, own in enumerate(features):
        if own.basis.shape[1] > MOST_FEATURES:
            rows = np.bincount(codes[v], minlength=len(own.basis) + 1)[:-1] + 1e-9
            departures = [_departures(codes[v], len(rows), codes[other], binnings[other].size) for other in partners[v]]
            padding = 1e-6 * np.eye(len(rows), MOST_FEATURES)
            directions = np.linalg.svd(np.hstack([padding, *departures]), full_matrices=False)[0]
            # A label with few rows is drawn toward the middle, as if it had 10 more there.
            scores = directions[:, :MOST_FEATURES] * (np.sqrt(rows * rows.sum()) / (rows + 10))[:, None]
            features[v] = replace(own, basis=scores - normalised(rows) @ scores)
    return features


def design(features: Sequence[Features], codes: Sequence[Ints]) -> Floats:
    """(rows, features of all the variables) float32. A null has the features of an average row."""
    return np.hstack([own.by_code.take(column, axis=0) for own, column in zip(features, codes, strict=True)])


def _bin_means(variable: Variable, binning: Binning, pulled_in: Sequence[int]) -> Floats:
    centres = variable.centres(pulled_in)
    of_cell, rows = binning.of_cell[: len(centres)], variable.smoothed[: len(centres)]
    return np.asarray(np.bincount(of_cell, centres * (rows / np.bincount(of_cell, rows)[of_cell])), float)


def _contrasts(shares: Floats) -> Floats:
    """Centred indicators of labels, in one column fewer. A rare label's stays small, so that a ridge holds it."""
    indicators = (np.eye(len(shares)) - shares) / np.sqrt(shares + 1 / len(shares))
    return np.asarray(indicators @ np.linalg.svd(indicators)[2][:-1].T)


def _orthonormal(curves: Sequence[Floats], shares: Floats) -> Floats:
    """By Gram-Schmidt under the shares, without the curves that add little."""
    kept = np.empty((len(shares), 0))
    for curve in curves:
        centred = curve - shares @ curve
        rest = centred - kept @ (kept.T @ (shares * centred))
        if shares @ rest**2 > _NEW_SHARE * (shares @ centred**2) + 1e-20:
            kept = np.column_stack([kept, rest / np.sqrt(shares @ rest**2)])
    return kept


def _departures(codes: Ints, size: int, others: Ints, other_size: int) -> Floats:
    """Pearson's residuals of two columns' table, as correspondence analysis takes them."""
    counts = cross_counts(codes, size, others, other_size)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    return np.asarray((counts - expected) / np.sqrt(expected + 0.5))
