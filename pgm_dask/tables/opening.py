"""From whatever the user calls `data` to typed Arrow tiles in a Dask graph."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from pgm_dask.core.errors import DataError
from pgm_dask.tables.csv_source import CsvSource
from pgm_dask.tables.dask_source import DaskSource
from pgm_dask.tables.filters import Filter
from pgm_dask.tables.listing import Listing
from pgm_dask.tables.memory_source import from_arrow, from_pandas
from pgm_dask.tables.parquet.parquet_source import ParquetSource
from pgm_dask.tables.source import Source


def open_source(
    data: object, *, storage_options: Mapping[str, Any] | None = None, filters: Sequence[Filter] | None = None
) -> Source:
    """Find the files and the schema of `data`. Only rows that pass all `(column, operator, value)` filters are read."""
    filters = filters or ()
    if isinstance(data, Source):
        return data
    if isinstance(data, dd.DataFrame):
        return DaskSource(data, filters)
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, filters)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.table(data), filters)
    urls: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not urls or not all(isinstance(url, str | os.PathLike) and os.fspath(url) for url in urls):
        raise DataError(
            f"Cannot read this {type(data).__name__}. "
            "Give a path, a URL or a list of them, a pandas or Dask dataframe, or an Arrow table."
        )
    listing = Listing([os.fspath(url) for url in urls], storage_options or {})
    return ParquetSource(listing, filters) if listing.is_parquet else CsvSource(listing, filters)
