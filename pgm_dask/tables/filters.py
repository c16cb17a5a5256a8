"""Row filters: `(column, operator, value)` conditions that must all hold. A null passes no comparison."""

import datetime
from collections.abc import Sequence
from functools import reduce
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.core.errors import SettingsError, suggestion
from pgm_dask.tables.schemas import is_text, value_type

Filter = tuple[str, str, Any]

_COMPARISONS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_MEMBERSHIPS = ("in", "not in")


class RowFilter:
    def __init__(self, filters: Sequence[Filter], schema: pa.Schema) -> None:
        self._conditions = [_typed(column, operator, value, schema) for column, operator, value in filters]

    def __bool__(self) -> bool:
        return bool(self._conditions)

    def needs(self, columns: Sequence[str]) -> list[str]:
        """The columns to read in order to deliver `columns`."""
        return list(dict.fromkeys([*columns, *(column for column, _, _ in self._conditions)]))

    def mask(self, table: pa.Table) -> pa.ChunkedArray:
        masks = (_test(table[column], operator, value) for column, operator, value in self._conditions)
        return reduce(pc.and_, masks).fill_null(False)

    def apply(self, table: pa.Table) -> pa.Table:
        return table.filter(self.mask(table)) if self else table


def _test(values: pa.ChunkedArray, operator: str, value: Any) -> pa.ChunkedArray:
    if operator in _COMPARISONS:
        passed = pc.call_function(_COMPARISONS[operator], [values, value])
    else:
        found = reduce(pc.or_, (pc.equal(values, one) for one in value), pc.and_(values.is_null(), False))
        passed = found if operator == "in" else pc.invert(found)
    return pc.and_not(passed, values.is_null(nan_is_null=True))


def _typed(column: str, operator: str, value: Any, schema: pa.Schema) -> Filter:
    if column not in schema.names:
        raise SettingsError(f"A filter names {column!r}, which is not a column. {suggestion(column, schema.names)}")
    if operator not in (known := [*_COMPARISONS, *_MEMBERSHIPS]):
        raise SettingsError(f"The filter on {column!r} has the operator {operator!r}. Use one of: {', '.join(known)}.")
    if (operator in _MEMBERSHIPS) != isinstance(value, list | tuple | set | frozenset):
        raise SettingsError(f"The filter on {column!r}: 'in' and 'not in' take a list, the other operators one value.")
    stored = value_type(schema.field(column).type)
    try:
        typed = [_scalar(one, stored) for one in value] if operator in _MEMBERSHIPS else _scalar(value, stored)
        _test(pa.chunked_array([pa.nulls(1, stored)]), operator, typed)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        raise SettingsError(
            f"The filter on {column!r} cannot compare {value!r} with its values. Give one of type {stored}."
        ) from None
    return column, operator, typed


def _scalar(value: Any, stored: pa.DataType) -> pa.Scalar:
    if value is None:
        raise ValueError("nothing compares with null")
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
        if not isinstance(value, str | datetime.date):
            raise TypeError("a number is not a moment")
        moment, zone = pd.to_datetime(value, format="ISO8601"), getattr(stored, "tz", None)
        return pa.scalar(moment.tz_localize(zone) if moment.tz is None else moment.tz_convert(zone))
    if pa.types.is_duration(stored):
        return pa.scalar(pd.Timedelta(value))
    if pa.types.is_time(stored) and isinstance(value, str):
        return pa.scalar(datetime.time.fromisoformat(value))
    if pa.types.is_integer(stored):  # the bound need not fit the column: age < 17.5, an int8 below 1000
        number = pd.to_numeric(value)
        return pa.scalar(number, pa.uint64() if stored == pa.uint64() and number == abs(int(number)) else None)
    if pa.types.is_null(stored):
        return pa.scalar(None, pa.bool_())
    return pa.scalar(str(value) if pa.types.is_decimal(stored) or is_text(stored) else value).cast(stored)
