"""The one way in: from whatever the user calls `data` to a `Source`, and `pgm.read`, which shows its dataframe."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd

from pgm_dask.core import settings
from pgm_dask.core.errors import DataError
from pgm_dask.engine.connecting import Connect
from pgm_dask.tables import partitions
from pgm_dask.tables.csv_source import CsvSource
from pgm_dask.tables.dask_source import DaskSource
from pgm_dask.tables.filters import Filter, checked
from pgm_dask.tables.frames import is_stream
from pgm_dask.tables.lakes import snapshot_at
from pgm_dask.tables.listing import Listing
from pgm_dask.tables.memory_source import from_arrow, from_pandas
from pgm_dask.tables.parquet.parquet_source import FolderSource, LakeSource
from pgm_dask.tables.source import ModelTypes, Source


def read(
    path: Any,
    columns: Sequence[str] | None = None,
    filters: Sequence[Filter] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> dd.DataFrame:
    """The lazy Dask dataframe that a learner would read, to filter or to derive columns from before learning.

    Columns have Arrow dtypes, so integers with nulls stay exact. Stored categories are pandas categories.

    Args:
        path: Anything that a learner takes as `data`: files, folders, patterns, URLs, a lake table or a frame.
        columns: The columns to keep, in this order. All by default.
        filters: `(column, operator, value)` conditions that rows must all meet. They skip folders and row groups.
        storage_options: For fsspec, such as an object store's credentials.

    >>> penguins.to_parquet("penguins", partition_cols=["island"])
    >>> rows = pgm.read("penguins", filters=[("island", "=", "Dream")])
    >>> model = pgm.learn_bn(rows.assign(heavy=rows.body_mass_g > 4000))
    >>> len(rows), model.variables["heavy"].kind
    (124, 'categorical')
    """
    source = open_source(path, storage_options=storage_options, filters=filters)
    if columns is not None:
        source = source.narrowed(settings.names("columns", columns, source.schema.names))
    return partitions.handed_out(source.frame())


def open_source(
    data: object,
    *,
    storage_options: Mapping[str, Any] | None = None,
    filters: Sequence[Filter] | None = None,
    types: ModelTypes | None = None,
    connect: Connect = lambda: None,
) -> Source:
    """Finds the files and the schema of `data`. Only rows that pass all `filters` are read.

    With a model's `types`, what is stored without a type is read in those, and other columns stay as written.
    The footers of many files are read on the client that `connect` gives, or else on the current one.
    """
    filters, storage_options = checked(() if filters is None else filters), storage_options or {}
    if isinstance(data, Source):
        return data
    if isinstance(data, dd.DataFrame):
        return (not filters and partitions.untouched(data)) or DaskSource(data, filters)
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, filters)
    if is_stream(data):
        return from_arrow(data, filters)
    given: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(url, str | os.PathLike) and os.fspath(url) for url in given):
        raise DataError(
            f"Cannot read this {type(data).__name__}. Give a path, a URL or a list of them, a pandas or Dask "
            "dataframe, or an Arrow stream, such as a Polars frame that has been collected."
        )
    urls = [os.fspath(url) for url in given]
    if len(urls) == 1 and (snapshot := snapshot_at(urls[0], storage_options)):
        return LakeSource(snapshot, filters, types, connect)
    listing = Listing(urls, storage_options)
    return FolderSource(listing, filters, types, connect) if listing.is_parquet else CsvSource(listing, filters, types)
