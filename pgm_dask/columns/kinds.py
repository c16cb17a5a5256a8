"""Decides from a column's survey what kind of variable it is, or why it cannot be one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.columns.axis import Axis, family, is_number, ticks
from pgm_dask.columns.gridding import choose_grid
from pgm_dask.columns.survey import MAX_LABELS, Survey
from pgm_dask.columns.variables import Gridded, Kind, Labelled, Variable

# Text with more than this many values, and this share of its rows distinct, is an identifier or free text.
_NEAR_UNIQUE_VALUES, _NEAR_UNIQUE_SHARE = 32, 0.8


@dataclass(frozen=True)
class ColumnPlan:
    """What is known of a column before its rows are read."""

    name: str
    dtype: pa.DataType
    pandas_type: str | None = None
    kind: Kind | None = None  # the user's choice
    null_is_state: bool = False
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
    assert survey.tally is not None
    labels, counts = survey.tally["value"].combine_chunks(), survey.tally["count"].to_numpy()
    if pa.types.is_boolean(labels.type):
        labels, counts = pa.array([False, True]), np.bincount(labels.cast(pa.int8()), counts, 2).astype(np.int64)
    elif not getattr(plan.dtype, "ordered", False):
        order = pc.sort_indices(labels)
        labels, counts = labels.take(order), counts[order]
    absent = rows - survey.observed
    return Labelled(
        name=plan.name,
        kind=kind,
        dtype=pa.dictionary(pa.int32(), plan.value_type, plan.dtype.ordered)
        if plan.dtype != plan.value_type
        else plan.dtype,
        pandas_type=plan.pandas_type,
        null_is_state=plan.null_is_state,
        counts=np.append(counts, absent) if plan.null_is_state else counts.copy(),
        nulls=0 if plan.null_is_state else absent,
        labels=labels.cast(plan.value_type),
    )


def _gridded(plan: ColumnPlan, kind: Kind, survey: Survey, rows: int) -> Gridded:
    assert survey.extremes is not None and survey.sample is not None
    as_floats = kind == "continuous" and pa.types.is_integer(plan.value_type)
    axis = Axis(pa.float64()) if as_floats else _axis(plan.value_type, survey.extremes)
    sample, extremes = axis.positions(survey.sample), axis.positions(survey.extremes)
    if kind == "integer":
        sample, extremes = np.rint(sample), np.rint(extremes)
    grid = choose_grid(
        sample if len(sample) else extremes,
        extremes,
        whole=kind == "integer",
        starts_at_zero=axis.origin == 0 and family(axis.dtype) != "dates",
        cuts=np.array([axis.position(cut) for cut in plan.cuts]),
    )
    counts = np.bincount(grid.cells(np.concatenate([sample, extremes])), minlength=grid.size + plan.null_is_state)
    return Gridded(
        name=plan.name,
        kind=kind,
        dtype=axis.dtype,
        pandas_type=plan.pandas_type if axis.dtype == plan.dtype else None,
        null_is_state=plan.null_is_state,
        counts=counts,
        nulls=rows - survey.observed,
        axis=axis,
        grid=grid,
    )


def _axis(dtype: pa.DataType, extremes: pa.Array) -> Axis:
    if family(dtype) == "dates":
        return Axis(dtype, ticks(extremes)[0].as_py())
    if is_number(dtype) and pa.types.is_integer(dtype):
        low, high = extremes.to_pylist()
        if max(-low, high) >= 2**51 > high - low:  # floats cannot tell such integers apart, but can their differences
            return Axis(dtype, low)
    return Axis(dtype)
