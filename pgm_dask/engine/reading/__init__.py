"""From whatever the user calls `data` to typed Arrow tiles in a Dask graph.

The interface:   source (and stored, for inputs that can be read by column), layout, graphs, schemas, filters
Files:           listing, hive
Parquet:         parquet, footers, pieces
CSV and TSV:     delimited, spelling
Frames:          memory (pandas, Arrow), lazy (Dask)
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from pgm_dask.core.errors import DataError
from pgm_dask.engine.frames import to_arrow
from pgm_dask.engine.reading.delimited import DelimitedSource
from pgm_dask.engine.reading.filters import Filter
from pgm_dask.engine.reading.lazy import DaskSource
from pgm_dask.engine.reading.listing import FileRecord, Listing
from pgm_dask.engine.reading.memory import from_arrow, from_pandas
from pgm_dask.engine.reading.parquet import ParquetSource
from pgm_dask.engine.reading.source import Source, Stripe

__all__ = ["FileRecord", "Source", "Stripe", "open_source", "to_arrow"]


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
    return ParquetSource(listing, filters) if listing.is_parquet else DelimitedSource(listing, filters)
