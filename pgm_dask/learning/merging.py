"""Merges a variable's cells into few bins that keep what the variable says about its partners.

Both methods read `profiles`: for each level of the variable, its partners' counts laid side by side.
"""

import numpy as np
from scipy.special import xlogy

from pgm_dask.core.arrays import Bools, Floats, Ints

_EVENNESS = 0.02  # the weight of a variable's own entropy, which evens out the bins where partners say nothing
_CLUSTERING_STEPS = 8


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


def group_labels(profiles: list[Ints], groups: int) -> Ints:
    """The group of each label, by k-means under the multinomial likelihood, started from labels that differ most."""
    rates = np.column_stack([_rates(profile, profile) for profile in profiles])
    table = np.column_stack(profiles).astype(float)
    own_fit = (table * rates).sum(axis=1)
    seeds = [int(np.argmax(table.sum(axis=1)))]
    regret = np.full(len(table), np.inf)
    while len(seeds) < min(groups, len(table)):
        regret = np.minimum(regret, own_fit - table @ rates[seeds[-1]])
        seeds.append(int(np.argmax(regret.round(6))))
    centres = rates[seeds]
    for _ in range(_CLUSTERING_STEPS):
        # Rounded, so that the last bits of a matrix product, which vary with the threads, cannot break a tie.
        group = np.unique(np.argmax((table @ centres.T).round(6), axis=1), return_inverse=True)[1]
        members = np.arange(group.max() + 1)[:, None] == group
        centres = np.column_stack([_rates(members @ profile.astype(float), profile) for profile in profiles])
    return group


def _rates(counts: Floats | Ints, everyone: Ints) -> Floats:
    """Log-probabilities for each row of counts, with one more row that follows everyone's."""
    prior = (everyone.sum(axis=0) + 0.5) / (everyone.sum() + 0.5 * everyone.shape[1])
    return np.asarray(np.log((counts + prior) / (counts.sum(axis=1, keepdims=True) + 1)))
