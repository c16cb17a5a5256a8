"""Finds what smooth curves miss in the outcome: a step in one confounder, as at a pension age, or a product of two.

Either would go on confounding. `standardisation` adds them to its regression one at a time.
"""

import numpy as np

from pgm_dask.core.arrays import Floats

_EVIDENCE = 12.0  # a squared z score. A term that passes by chance costs the interval next to nothing
_PRODUCTS = 3  # the most promising ones, which are tested


def missed_term(design: Floats, trends: Floats, residuals: Floats, variances: Floats) -> Floats | None:
    """A centred column for the design that the residuals call for, if there is one.

    `trends` is (rows, columns) of the confounders. `residuals` and the outcome's `variances` include the rows' weights.
    """
    candidates = [step for line in trends.T for step in _steps(line, residuals)] + _products(trends, residuals)
    if not candidates:
        return None
    terms, weighed = np.column_stack(candidates), design.T * variances
    new = terms - design @ np.linalg.solve(weighed @ design + 1e-6 * np.eye(len(weighed)), weighed @ terms)
    scores = (residuals @ new) ** 2 / (residuals**2 @ new**2 + 1e-300)  # a score test, with the sandwich variance
    scores[variances @ new**2 < 1e-6 * (variances @ terms**2)] = 0  # in the design already
    best = terms[:, scores.argmax()]
    return np.asarray(best - best.mean()) if scores.max() > _EVIDENCE else None


def _steps(line: Floats, residuals: Floats) -> list[Floats]:
    """Residuals change sign at a step, so their running sum peaks there. Scaled by its error, it shows a tail's too."""
    values, places, rows = np.unique(line, return_inverse=True, return_counts=True)
    if len(values) < 3:
        return []
    sums, below = np.abs(np.cumsum(np.bincount(places, residuals))[:-1]), np.cumsum(rows)[:-1]
    cuts = sorted({int(sums.argmax()), int((sums / np.sqrt(below * (len(line) - below))).argmax())})
    return [(places > cut).astype(float) for cut in cuts]


def _products(trends: Floats, residuals: Floats) -> list[Floats]:
    squares = trends**2
    promise = np.triu(((trends.T * residuals) @ trends) ** 2 / ((squares.T * residuals**2) @ squares + 1e-300), 1)
    pairs = zip(*np.unravel_index(np.argsort(-promise, axis=None)[:_PRODUCTS], promise.shape), strict=True)
    return [trends[:, a] * trends[:, b] for a, b in pairs if promise[a, b] > 0]
