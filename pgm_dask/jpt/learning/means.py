"""Keeps smoothing from moving a mean. Likelihood hardly notices a few rows lent far out in a tail, but a mean does."""

import numpy as np

from pgm_dask.columns.far_values import damping
from pgm_dask.core.arrays import Floats, normalised

_LENT_ROWS = 3.0  # about what smoothing lends a group in all
# It may move a group's mean by a quarter of its error at 100 rows, and further as fewer rows make that error unsure.
_MEAN_ERRORS, _MEAN_ROWS, _FEWEST_ROWS = 0.25, 100, 10


def keeping_means(table: Floats, counts: Floats, positions: Floats) -> Floats:
    """Each row of a smoothed (groups, cells) table, moved toward its counts until it has about their mean."""
    table, plain, rows = normalised(table * damping(positions, counts, _LENT_ROWS)), normalised(counts), counts.sum(1)
    means = (plain * positions).sum(axis=1)
    errors = np.sqrt((plain * (positions - means[:, None]) ** 2).sum(axis=1) / np.maximum(rows, 1))
    shifts = np.maximum(np.abs((table * positions).sum(axis=1) - means), 1e-300)
    allowed = _MEAN_ERRORS * errors * np.maximum(_MEAN_ROWS / np.maximum(rows, 1), 1)
    smoothed = np.where((rows < _FEWEST_ROWS) | (errors == 0), 1, allowed / shifts).clip(1e-3, 1)[:, None]
    return np.asarray(smoothed * table + (1 - smoothed) * plain)
