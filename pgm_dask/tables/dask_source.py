"""Dask dataframes. Their partitions are as the user made them: small ones are joined, large ones cut by column."""

from collections.abc import Sequence

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import compute as compute_now
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from pgm_dask.core.errors import DataError
from pgm_dask.tables import partitions, schemas, tiling
from pgm_dask.tables.filters import Filter, RowFilter
from pgm_dask.tables.frames import columns_of, pandas_types, to_arrow
from pgm_dask.tables.partitions import Sealed
from pgm_dask.tables.source import Compute, Source, Stripe


class DaskSource(Source):
    name = "the Dask dataframe"

    def __init__(self, frame: dd.DataFrame, filters: Sequence[Filter]) -> None:
        self._frame, self._meta = frame, make_meta(frame)
        self.schema = self._find_schema()
        self.pandas_types = pandas_types(self._meta)
        self._filter = RowFilter(filters, self.schema)

    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        convert = Sealed(_convert, self._select(self._filter.needs(columns)), self._filter, list(columns))
        tables = [partitions.task("read-partition", convert, partition) for partition in self._partitions(columns)]
        shapes = np.array(compute([partitions.task("read-count", _measure, table) for table in tables]))
        filled = np.flatnonzero(shapes[:, 0])
        rows, sizes = shapes[filled, 0], shapes[filled, 1:].astype(np.float64)
        budget = tiling.tile_budget(sizes.sum(), threads)
        runs = tiling.pack(sizes.sum(axis=1), budget)
        stripes = []
        for run in runs:
            groups = tiling.pack(sizes[run].sum(axis=0), budget if len(runs) < threads else tiling.TILE_BYTES)
            parts = [tables[index] for index in filled[run]]
            joins = [Sealed(_join, list(columns[group]), rows[run].tolist()) for group in groups]
            tiles = [partitions.task("read-arrow", join, *parts) for join in joins]
            stripes.append(Stripe(int(rows[: run.start].sum()), int(rows[run].sum()), tiles))
        return stripes

    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        schema = self._select(columns)
        convert = Sealed(_convert, self._select(self._filter.needs(schema.names)), self._filter, schema.names)
        return partitions.mapped(self._project(self._filter.needs(schema.names)), convert, schema)

    def _project(self, columns: Sequence[str]) -> dd.DataFrame:
        wanted = set(columns)
        frame: dd.DataFrame = self._frame[[name for name in self._frame.columns if str(name) in wanted]]
        return frame

    def _partitions(self, columns: Sequence[str]) -> list[Delayed]:
        return list(self._project(self._filter.needs(columns)).to_delayed())

    def _find_schema(self) -> pa.Schema:
        """The dtypes tell most types. For objects and unknown categories, only a pass over their values does."""
        from distributed import futures_of  # slow to import, and most inputs never need it

        meta = self._meta
        declared = to_arrow(meta).schema
        vague = [name for name, values in columns_of(meta).items() if _is_vague(values.dtype)]
        if not vague:
            return schemas.unify([(self.name, declared)])
        tasks = [partitions.task("read-schema", _schema_of, part) for part in self._project(vague).to_delayed()]
        holder = next((future.client for future in futures_of(self._frame)), None)
        found = compute_now(*tasks, scheduler=holder)
        known = schemas.untyped(declared, vague)
        return schemas.unify([(self.name, known), *((f"partition {i}", schema) for i, schema in enumerate(found))])


def _is_vague(dtype: object) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return dd.utils.UNKNOWN_CATEGORIES in dtype.categories
    return bool(dtype == np.dtype(object))


def _schema_of(partition: pd.DataFrame) -> pa.Schema:
    table = to_arrow(partition)
    return pa.schema([field for field in table.schema if table[field.name].null_count < table.num_rows])


def _convert(partition: pd.DataFrame, schema: pa.Schema, row_filter: RowFilter, columns: list[str]) -> pa.Table:
    table = schemas.conform(to_arrow(partition), schema, "a partition of the Dask dataframe")
    return row_filter.apply(table).select(columns)


def _measure(table: pa.Table) -> list[int]:
    return [table.num_rows, *(max(column.nbytes, tiling.NARROWEST * len(column)) for column in table.columns)]


def _join(*arguments: pa.Table) -> pa.Table:
    *tables, columns, rows = arguments
    if [table.num_rows for table in tables] != rows:
        raise DataError(
            "The Dask dataframe gave other rows when it was computed again. "
            "Keep its input still and seed what is random in it, or write it to Parquet first."
        )
    return pa.concat_tables([table.select(columns) for table in tables])
