"""The Dask dataframe of a source: Arrow tables as its partitions, and back, without copying.

The frame remembers its source, so that what a user derives from `pgm.read` keeps the source's dtypes and its watch.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.base import tokenize
from dask.delayed import Delayed, delayed

from pgm_dask.engine.tasks import configured
from pgm_dask.tables.frames import wrap
from pgm_dask.tables.source import Source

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


class _Partitions:
    """Makes a frame's partitions. It has an argument `columns`, so Dask tells it which ones a computation needs."""

    def __init__(self, schema: pa.Schema, source: Source | None) -> None:
        self._schema, self._token = schema, uuid.uuid4().hex
        self.source, self.handed_out = source, ""  # the token of the frame that the user got; only on the driver

    def __call__(self, read: Sealed[pa.Table], columns: list[str] | None = None) -> pd.DataFrame:
        if columns is None or columns == self._schema.names:
            return wrap(read(self._schema))
        fields = [self._schema.field(name) for name in dict.fromkeys(columns)] or [self._schema.field(0)]
        return wrap(read(pa.schema(fields)))[columns]

    def __dask_tokenize__(self) -> str:
        return self._token

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"source": None}


def dataframe(label: str, reads: Sequence[Sealed[pa.Table]], schema: pa.Schema, source: Source) -> dd.DataFrame:
    """A partition for each read, which is called with the schema of the columns that are needed."""
    meta = wrap(pa.Table.from_batches([], schema))
    with configured({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(
            _Partitions(schema, source), reads, meta=meta, label=label, enforce_metadata=False
        )
    return frame


def handed_out(frame: dd.DataFrame) -> dd.DataFrame:
    """For the user: with categories in place of Arrow's dictionaries, which much of pandas does not take."""
    categories = {}
    for name, dtype in frame.dtypes.items():
        if pa.types.is_dictionary(stored := dtype.pyarrow_dtype):
            unknown = pd.CategoricalDtype([dd.utils.UNKNOWN_CATEGORIES], stored.ordered)
            categories[name] = frame[name].map_partitions(
                _categories, meta=pd.Series(dtype=unknown, name=name), enforce_metadata=False
            )
    makers = _makers(frame)
    is_read = bool(makers) and makers[0] in frame.expr.operands
    frame = frame.assign(**categories) if categories else frame
    if is_read:
        makers[0].handed_out = tokenize(frame)
    return frame


def untouched(frame: dd.DataFrame) -> Source | None:
    """The source, if this is the very frame that was handed out. It can plan better tiles than a frame can."""
    return next((maker.source for maker in _makers(frame) if maker.handed_out == tokenize(frame)), None)


def origins(frame: dd.DataFrame) -> list[Source]:
    """The sources that the frame was derived from."""
    return [maker.source for maker in _makers(frame) if maker.source]


def mapped(frame: dd.DataFrame, convert: Sealed[pa.Table], schema: pa.Schema) -> dd.DataFrame:
    meta = wrap(pa.Table.from_batches([], schema))
    result: dd.DataFrame = frame.map_partitions(
        _converted, convert, meta=meta, enforce_metadata=False, clear_divisions=True
    )
    return result


def tables(frame: dd.DataFrame) -> list[Delayed]:
    return [task("read-arrow", unwrap, partition) for partition in frame.to_delayed()]


def unwrap(frame: pd.DataFrame) -> pa.Table:
    return pa.table({name: values.array.__arrow_array__() for name, values in frame.items()})


def _makers(frame: dd.DataFrame) -> list[_Partitions]:
    return [operand for node in frame.expr.walk() for operand in node.operands if isinstance(operand, _Partitions)]


def _categories(column: pd.Series) -> pd.Series:
    return pd.Series(column.array.__arrow_array__().to_pandas().array, column.index, name=column.name)


def _converted(partition: pd.DataFrame, convert: Sealed[pa.Table]) -> pd.DataFrame:
    return wrap(convert(partition))
