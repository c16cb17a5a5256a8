"""Arrow tables as the partitions of a Dask dataframe, and back, without copying."""

import uuid
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed, delayed

from pgm_dask.engine.tasks import configured

T = TypeVar("T")


class Sealed(Generic[T]):
    """A call that Dask neither hashes nor prints: its arguments may hold gigabytes or credentials.

    Its token is random, so no two jobs, and no two versions of a file, share a key.
    """

    def __init__(self, function: Callable[..., T], *arguments: object) -> None:
        self._function, self._arguments, self._token = function, arguments, uuid.uuid4().hex

    def __call__(self, *inputs: object) -> T:
        return self._function(*inputs, *self._arguments)

    def __dask_tokenize__(self) -> str:
        return self._token


def task(label: str, call: Callable[..., object], *inputs: Delayed) -> Delayed:
    result: Delayed = delayed(call, name=label, pure=False)(*inputs, dask_key_name=f"{label}-{uuid.uuid4().hex}")
    return result


def dataframe(label: str, reads: Sequence[Sealed[pa.Table]], schema: pa.Schema) -> dd.DataFrame:
    """A partition for each read."""
    meta = wrap(pa.Table.from_batches([], schema))
    with configured({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(_partition, reads, meta=meta, label=label, enforce_metadata=False)
    return frame


def mapped(frame: dd.DataFrame, convert: Sealed[pa.Table], schema: pa.Schema) -> dd.DataFrame:
    meta = wrap(pa.Table.from_batches([], schema))
    result: dd.DataFrame = frame.map_partitions(
        _converted, convert, meta=meta, enforce_metadata=False, clear_divisions=True
    )
    return result


def tables(frame: dd.DataFrame) -> list[Delayed]:
    return [task("read-arrow", unwrap, partition) for partition in frame.to_delayed()]


def wrap(table: pa.Table) -> pd.DataFrame:
    columns = zip(table.column_names, map(pd.arrays.ArrowExtensionArray, table.columns), strict=True)
    return pd.DataFrame(dict(columns), index=pd.RangeIndex(table.num_rows), copy=False)


def unwrap(frame: pd.DataFrame) -> pa.Table:
    return pa.table({name: values.array.__arrow_array__() for name, values in frame.items()})


def _partition(read: Sealed[pa.Table]) -> pd.DataFrame:
    return wrap(read())


def _converted(partition: pd.DataFrame, convert: Sealed[pa.Table]) -> pd.DataFrame:
    return wrap(convert(partition))
