"""Decides from a column's survey what kind of variable it is, or why it cannot be one.

`learning.surveying` calls `describe` for each column, and `learning.coding` then calls `with_counts`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.columns.axis import SECONDS_PER_DAY, Axis, family, ticks, ticks_per_second
from pgm_dask.columns.far_values import bulk
from pgm_dask.columns.grid_shares import weighed
from pgm_dask.columns.gridding import Recorded, choose_grid
from pgm_dask.columns.recurring_gaps import NUMBER_PERIODS, TIME_PERIODS
from pgm_dask.columns.step import FLOAT32_NOISE, FLOAT64_NOISE, Step, find_step
from pgm_dask.columns.survey import MAX_LABELS, Survey
from pgm_dask.columns.variables import Gridded, Kind, Labelled, Variable
from pgm_dask.core.arrays import Floats, Ints

# Text with more than this many values, and this share of its rows distinct, is an identifier or free text:
# by Good and Turing, most new rows would bring a label that the model lacks.
_NEAR_UNIQUE_VALUES, _NEAR_UNIQUE_SHARE = 32, 0.8
_HOUR = 3600  # seconds; a step up to this is the same on any clock
_UNSEEN_ROWS = 0.5  # Jeffreys' prior, shared among the cells that no row has, such as declared labels


@dataclass(frozen=True)
class ColumnPlan:
    """What is known of a column before its rows are read."""

    name: str
    dtype: pa.DataType
    pandas_type: str | None = None
    kind: Kind | None = None  # the user's choice
    null_is_state: bool | None = False  # None: if it turns out to have nulls
    cuts: tuple[Any, ...] = ()  # the user's bin edges, which the grid must have

    @property
    def value_type(self) -> pa.DataType:
        return self.dtype.value_type if pa.types.is_dictionary(self.dtype) else self.dtype

    @property
    def is_labels(self) -> bool:
        if self.kind:
            return self.kind == "categorical"
        return pa.types.is_dictionary(self.dtype) or family(self.dtype) in ("text", "bytes", "booleans")


def describe(plan: ColumnPlan, survey: Survey, rows: int) -> Variable | str:
    """The variable, or the reason to leave the column out. A gridded variable's counts are those of the sample."""
    if not survey.observed:
        return "it has no finite value" if survey.infinite else "it is all null"
    if plan.null_is_state is None:
        plan = replace(plan, null_is_state=survey.observed + survey.infinite < rows)
    if plan.is_labels:
        if survey.tally is None:
            return f"it has more than {MAX_LABELS:,} labels"
        distinct = np.count_nonzero(survey.tally["count"].to_numpy())
        is_text = family(plan.dtype) in ("text", "bytes")
        if is_text and distinct > max(_NEAR_UNIQUE_VALUES, _NEAR_UNIQUE_SHARE * survey.observed):
            return "nearly all its values differ"
        return _labelled(plan, "categorical", survey, rows)
    kind = plan.kind or ("integer" if survey.whole else "continuous")
    if kind == "integer" and survey.whole and survey.tally is not None:
        return _labelled(plan, kind, survey, rows)
    return _gridded(plan, kind, survey, rows)


def _labelled(plan: ColumnPlan, kind: Kind, survey: Survey, rows: int) -> Labelled:
    """Its labels are sorted, unless their order was declared."""
    assert survey.tally is not None
    labels, counts = survey.tally["value"].combine_chunks(), survey.tally["count"].to_numpy()
    if pa.types.is_boolean(labels.type):
        labels, counts = pa.array([False, True]), np.bincount(labels.cast(pa.int8()), counts, 2).astype(np.int64)
    elif not getattr(plan.dtype, "ordered", False):
        order = pc.sort_indices(labels)
        labels, counts = labels.take(order), counts[order]
    absent = rows - survey.observed
    counts = np.append(counts, absent) if plan.null_is_state else counts.copy()
    near = bulk(np.array(labels.to_pylist(), float)) if kind == "integer" else slice(None)
    return Labelled(
        name=plan.name,
        kind=kind,
        dtype=pa.dictionary(pa.int32(), plan.value_type, plan.dtype.ordered)
        if plan.dtype != plan.value_type
        else plan.dtype,
        pandas_type=plan.pandas_type,
        null_is_state=bool(plan.null_is_state),
        counts=counts,
        smoothed=without_zeros(counts),
        far=tuple(np.delete(np.arange(len(labels)), near).tolist()),
        snaps=kind == "integer",
        nulls=0 if plan.null_is_state else absent,
        labels=labels.cast(plan.value_type),
    )


def _gridded(plan: ColumnPlan, kind: Kind, survey: Survey, rows: int) -> Gridded:
    assert survey.extremes is not None and survey.sample is not None
    # A tally counts every row. A sample may miss the extremes, which join it.
    seen = survey.sample if survey.tally is None else survey.tally["value"].combine_chunks()
    typical = seen if len(seen) else survey.extremes
    as_floats = kind == "continuous" and pa.types.is_integer(plan.value_type)
    axis = Axis(pa.float64()) if as_floats else _axis(plan.value_type, typical)
    weights = np.append(np.ones(len(seen)) if survey.tally is None else survey.tally["count"], [0, 0])
    seen = pa.concat_arrays([seen.cast(survey.extremes.type), survey.extremes])
    recorded = _recorded(axis, seen, weights, kind)
    if getattr(axis.dtype, "tz", None):  # local midnights are 23 to 25 hours apart
        local = _recorded(replace(axis, wall_clock=True), seen, weights, kind)
        if local.step and local.step.width > max(_HOUR, recorded.step.width if recorded.step else 0):
            axis, recorded = replace(axis, wall_clock=True), local
    grid = choose_grid(recorded, np.array([axis.position(cut) for cut in plan.cuts]))
    counts = np.bincount(grid.cells(recorded.values), recorded.counts, grid.size + bool(plan.null_is_state)).astype(
        np.int64
    )
    return Gridded(
        name=plan.name,
        kind=kind,
        dtype=axis.dtype,
        pandas_type=plan.pandas_type if axis.dtype == plan.dtype else None,
        null_is_state=bool(plan.null_is_state),
        counts=counts,
        smoothed=without_zeros(counts),
        far=tuple(grid.cells(np.delete(recorded.values, recorded.bulk)).tolist()),
        nulls=rows - survey.observed,
        axis=axis,
        grid=grid,
        extremes=tuple(recorded.values[[0, -1]].tolist()),
        outline=recorded.outline,
    )


def with_counts(variable: Gridded, by_segment: Ints, nulls: int, smooth: bool) -> Gridded:
    """The variable once all rows are counted. `by_segment` ends with the count of None, if that is a value."""
    assert variable.outline is not None
    on_line, none = np.split(by_segment, [len(variable.grid.lows)])
    grid, expected = weighed(variable.grid, variable.outline, on_line, smooth)
    counts = np.append(np.add.reduceat(on_line, grid.first_segments[:-1]), none)
    smoothed = np.append(np.maximum(expected, 1e-12), without_zeros(none))
    return replace(variable, grid=grid, counts=counts, smoothed=smoothed, nulls=nulls, outline=None)


def without_zeros(counts: Ints) -> Floats:
    return np.where(counts > 0, counts, _UNSEEN_ROWS / (np.sum(counts == 0) or 1))


def _recorded(axis: Axis, seen: pa.Array, weights: Floats, kind: Kind) -> Recorded:
    """`seen` are values in any order, and `weights` the rows that each stands for."""
    positions = axis.positions(seen)
    values, which = np.unique(np.rint(positions) if kind == "integer" else positions, return_inverse=True)
    counts, near = np.maximum(np.bincount(which, weights), 1).astype(np.int64), bulk(values)
    is_exact = kind == "integer" or axis.is_time
    noise = 0.0 if is_exact else FLOAT64_NOISE if axis.dtype != pa.float32() else FLOAT32_NOISE
    step = find_step(values[near], counts[near], noise)
    if pa.types.is_date(axis.dtype) and (not step or step.width % SECONDS_PER_DAY):
        step = Step(SECONDS_PER_DAY)
    starts_at_zero = axis.origin == 0 and family(axis.dtype) != "dates"
    step = step or (Step() if kind == "integer" else None)
    periods = TIME_PERIODS if family(axis.dtype) == "dates" else NUMBER_PERIODS if kind == "integer" else ()
    return Recorded(values, counts, near, step, kind == "integer", starts_at_zero, periods)


def _axis(dtype: pa.DataType, values: pa.Array) -> Axis:
    """Its origin lies among the values, where floats could not tell them apart otherwise."""
    if family(dtype) == "dates":
        middle, per_second = np.sort(ticks(values))[len(values) // 2], max(ticks_per_second(dtype), 1)
        return Axis(dtype, int(middle) // int(per_second) * int(per_second))
    if pa.types.is_integer(dtype):
        low, middle, high = np.sort(values)[[len(values) // 20, len(values) // 2, -1 - len(values) // 20]].tolist()
        if abs(middle) >= 2**51 > high - low:
            return Axis(dtype, middle)
    return Axis(dtype)
