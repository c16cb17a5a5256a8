"""Merges a number's fine bins into few that keep what it says about its partners."""

import numpy as np
from scipy.special import xlogy

from pgm_dask.core.arrays import Bools, Ints

_EVENNESS = 0.02  # the weight of a variable's own entropy, which evens out the bins where partners say nothing


def merge_neighbours(weights: Ints, profiles: list[Ints], alone: Bools, bins: int) -> Ints:
    """The bin of each level, from merging again and again the neighbours that lose least information (Hartemink).

    Levels marked `alone` are merged last.
    """
    table = np.column_stack([weights, *profiles, *(profile.sum(axis=1) for profile in profiles)]).astype(float)
    signs = np.concatenate([[-_EVENNESS], np.ones(table.shape[1] - 1 - len(profiles)), -np.ones(len(profiles))])
    starts = np.arange(len(table))
    while len(table) > bins:
        fit, both = xlogy(table, table), table[:-1] + table[1:]
        loss = ((fit[:-1] + fit[1:] - xlogy(both, both)) * signs).sum(axis=1)
        left = int(np.lexsort((loss, alone[:-1] | alone[1:]))[0])
        table[left] = both[left]
        table, starts, alone = (np.delete(array, left + 1, axis=0) for array in (table, starts, alone))
    return np.searchsorted(starts, np.arange(len(weights)), side="right") - 1
