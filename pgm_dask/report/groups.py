"""Sizeable groups in which a target is high or low, each in a short rule on the other columns.

A model's own leaves will not do: they are small, and often defined by the target itself. So the rules are the leaves of
a shallow regression tree on rows drawn from the model.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pgm_dask.columns.binning import Binning, is_ordered
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.report.wording import MOST_NAMED

_DEPTH = 3  # conditions in a rule
_LEAST_SHARE = 0.03  # of the rows
_LEAST_ROWS = 30  # of the training rows
_LEAST_GAIN = 0.002  # of the outcome's variance: 6 standard errors of a split in 20,000 drawn rows

Rule = dict[int, Bools]  # variable -> its allowed bins


class _Split(NamedTuple):
    gain: float
    variable: int
    left: Bools  # by bin


def rules(schema: Schema, binnings: Mapping[int, Binning], codes: Mapping[int, Ints], outcomes: Floats) -> list[Rule]:
    """They cover all rows, and none overlap. `codes` has the drawn rows' bins, for each variable that may be used."""
    least = len(outcomes) * max(_LEAST_SHARE, _LEAST_ROWS / (schema.rows or np.inf))
    floor = _LEAST_GAIN * len(outcomes) * float(outcomes.var()) if len(outcomes) else 0.0

    def grow(rule: Rule, rows: Ints, depth: int) -> list[Rule]:
        splits = [
            split
            for v, own in codes.items()
            for split in _splits(schema, v, binnings[v], own[rows], outcomes[rows], least)
        ]
        best = max(splits, key=lambda split: split.gain, default=None)
        if best is None or best.gain <= floor:
            return [rule]
        found = []
        for side in (best.left, ~best.left):
            narrower = rule | {best.variable: side & rule.get(best.variable, True)}
            inside = rows[side[codes[best.variable][rows]]]
            found += grow(narrower, inside, depth + 1) if depth + 1 < _DEPTH else [narrower]
        return found

    return grow({}, np.arange(len(outcomes)), 0)


def _splits(schema: Schema, v: int, binning: Binning, codes: Ints, outcomes: Floats, least: float) -> list[_Split]:
    """A number is cut once. Labels are ranked by their outcome, and a few at either end are set apart by name."""
    if len(outcomes) < 2 * least:
        return []
    counts, sums = np.bincount(codes, None, binning.size), np.bincount(codes, outcomes - outcomes.mean(), binning.size)
    bins = np.arange(binning.size)
    if is_ordered(schema[v]):
        sides = [bins <= last for last in bins[:-1]]
    else:
        named = bins[(np.bincount(binning.of_cell) == 1) & (counts > 0)]
        ranked = named[np.argsort(sums[named] / counts[named], kind="stable")]
        sides = [np.isin(bins, end) for k in range(1, MOST_NAMED) for end in (ranked[:k], ranked[-k:])]
    return [
        _Split(float(sums[side].sum() ** 2 * (1 / inside + 1 / (len(codes) - inside))), v, side)
        for side in sides
        if least <= (inside := counts[side].sum()) <= len(codes) - least
    ]
