"""Conditions in few words. A set may hold thousands of labels, and a list that is cut off says nothing."""

import numpy as np

from pgm_dask.columns.axis import SECONDS_PER_DAY, family
from pgm_dask.columns.ranges import Between
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.columns.wording import condition, describe
from pgm_dask.core.arrays import Bools
from pgm_dask.core.words import label

MOST_NAMED = 4  # labels
_LONG_TIME = 100 * SECONDS_PER_DAY  # over more, a bin is named by its dates alone
_LONGEST = 120  # characters


def short_condition(variable: Variable, allowed: Bools) -> str:
    """As `condition`, but labels are named from the shorter side, and a long list becomes a count with examples."""
    cells, others = np.flatnonzero(allowed), np.flatnonzero(~allowed)
    if variable.kind != "categorical" or len(cells) <= min(max(len(others), 2), MOST_NAMED):
        return label(condition(variable, allowed), _LONGEST)
    assert isinstance(variable, Labelled)
    name = label(variable.name, 60)
    if len(others) <= MOST_NAMED:
        return f"{name} {'!=' if len(others) == 1 else 'not in'} {label(describe(variable, others), _LONGEST)}"
    commonest = cells[np.argsort(-variable.counts[cells], kind="stable")[:2]]
    examples = " and ".join(label(variable.values[cell], 24) for cell in commonest)
    return f"{name}: {len(cells):,} of {variable.size:,} values, such as {examples}"


def bin_name(variable: Variable, allowed: Bools) -> str:
    """Such as `female`, `40 to 49` or `98 others`."""
    cells = np.flatnonzero(allowed)
    if variable.kind == "categorical" and len(cells) > 1:
        return label(describe(variable, cells), _LONGEST) if len(cells) == 2 else f"{len(cells):,} others"
    value = describe(variable, cells)
    if isinstance(value, frozenset) and isinstance(variable, Labelled) and cells[-1] - cells[0] < len(cells):
        value = Between(variable.values[cells[0]], variable.values[cells[-1]], "both")
    if not isinstance(value, Between) or value.low is value.high is None:
        return label(value, _LONGEST)
    is_time = isinstance(variable, Gridded) and family(variable.dtype) == "dates"
    by_day = is_time and np.ptp(variable.centres()) > _LONG_TIME
    low, high = (str(end)[:10] if by_day else _end(end) for end in (value.low, value.high))
    if value.low is None:
        return f"up to {high}" if value.includes_high or by_day else f"{'before' if is_time else 'under'} {high}"
    if value.high is None:
        return f"from {low}" if is_time else f"{low} or more" if value.includes_low else f"over {low}"
    if by_day:
        return f"{low} to {high}"
    return f"{'over ' * (not value.includes_low)}{low} to {'<' * (not value.includes_high)}{high}"


def _end(value: object) -> str:
    return (f"{value:.6g}" if isinstance(value, float) else label(value)[:19]).removesuffix(" 00:00:00")
