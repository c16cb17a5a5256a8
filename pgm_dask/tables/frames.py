"""pandas frames as Arrow tables, with their values as stored. Imports no Dask, so models can use it."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from pgm_dask.core.errors import DataError

# The pandas dtypes that Arrow's `to_pandas` never gives by itself.
EXTENSION_DTYPE = re.compile(r"(U?Int|Float)\d+|boolean|string|.+\[pyarrow\]")


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """The columns under text names, then the named parts of the index. Shares memory wherever Arrow can."""
    columns = columns_of(frame)
    if not columns:
        return pa.table({"": pa.nulls(len(frame))}).select([])
    return pa.table({name: _to_array(name, values) for name, values in columns.items()})


def pandas_types(frame: pd.DataFrame) -> dict[str, str]:
    """The dtypes that a trip through Arrow would lose."""
    dtypes = {name: str(values.dtype) for name, values in columns_of(frame).items()}
    return {name: dtype for name, dtype in dtypes.items() if dtype == "object" or EXTENSION_DTYPE.fullmatch(dtype)}


def columns_of(frame: pd.DataFrame) -> dict[str, pd.Series | pd.Index]:
    require_unique(map(str, frame.columns), "the dataframe")
    columns = {str(name): values for name, values in frame.items()}
    for level, name in enumerate(frame.index.names):
        if not is_unnamed_index(name):
            columns.setdefault(str(name), frame.index.get_level_values(level))
    return columns


def is_unnamed_index(name: object) -> bool:
    """pandas and Dask store an index without a name under these."""
    return name is None or re.fullmatch(r"__index_level_\d+__|__null_dask_index__", str(name)) is not None


def require_unique(names: Iterable[str], where: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"More than one column of {where} is named {repeated[0]!r}. Rename or drop one of them.")


def _to_array(name: str, values: pd.Series | pd.Index) -> pa.Array | pa.ChunkedArray:
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values).sparse.to_dense()
    if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
        values = pd.Series(values).cat.rename_categories(str)  # what pd.cut makes: labels, which Parquet cannot hold
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        _require_one_type(name, values)
        raise DataError(
            f"Column {name!r} cannot be read ({error}). Convert it to text or numbers, or drop it."
        ) from None
    is_plain_object = values.dtype == object and not pa.types.is_nested(array.type)
    if is_plain_object and pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer", "date"):
        _require_one_type(name, values)  # Arrow would make 1.0 of True, bytes of text, a date of a datetime
    return array


def _require_one_type(name: str, values: pd.Series | pd.Index) -> None:
    if len(types := sorted(kind.__name__ for kind in set(map(type, values.dropna().to_numpy())))) > 1:
        raise DataError(
            f"Column {name!r} mixes values of types {', '.join(types)}. Give it one, as with .astype(str), or drop it."
        ) from None
