"""A user's Dask dataframe as a source. Small partitions are joined into tiles, and large ones cut by column.

`opening` chooses it for any frame but one that is just as `pgm.read` gave it.
"""

from collections.abc import Sequence

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from pgm_dask.core.errors import DataError
from pgm_dask.engine.connecting import open_runner
from pgm_dask.tables import partitions, schemas, tiling
from pgm_dask.tables.files import FileRecord
from pgm_dask.tables.filters import Filter, RowFilter
from pgm_dask.tables.frames import columns_of, pandas_types, readable_columns, to_arrow
from pgm_dask.tables.partitions import Sealed
from pgm_dask.tables.source import Compute, Source, Stripe


class DaskSource(Source):
    """If the frame was derived from `pgm.read`, the files behind it are watched, and its columns keep their dtypes."""

    name = "the Dask dataframe"

    def __init__(self, frame: dd.DataFrame, filters: Sequence[Filter]) -> None:
        self._frame, self._meta, self._origins = frame, make_meta(frame), partitions.origins(frame)
        self.schema = self._find_schema()
        self.pandas_types = pandas_types(self._meta)
        if self._origins:  # then Arrow dtypes were our choice, not the user's
            self.pandas_types = {name: dtype for name, dtype in self.pandas_types.items() if "pyarrow" not in dtype}
        for origin in self._origins:
            same = {field.name for field in set(origin.schema) & set(self.schema)}
            self.pandas_types |= {name: dtype for name, dtype in origin.pandas_types.items() if name in same}
        self._filter = RowFilter(filters, self.schema)

    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        schema = self._select(columns)
        needed = self._filter.needs(schema)
        return partitions.mapped(
            self._project(needed.names), Sealed(_convert, needed, self._filter, schema.names), schema
        )

    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        """Rows are counted on one column, which is all that a reader with projection decodes for it."""
        tables = self._tables(columns)
        counts = [partitions.task("read-count", len, table) for table in self._tables(columns[:1])]
        widths, *rows = compute([partitions.task("read-count", _widths, tables[0]), *counts])
        if not (filled := np.flatnonzero(rows).tolist()):
            return []
        rows = [rows[index] for index in filled]
        runs, groups = tiling.tiles(np.outer(rows, widths), threads)
        stripes = []
        for run in runs:
            joins = [Sealed(_join, list(columns[group]), rows[run]) for group in groups]
            tiles = [partitions.task("read-arrow", join, *(tables[index] for index in filled[run])) for join in joins]
            stripes.append(Stripe(sum(rows[: run.start]), sum(rows[run]), tiles))
        return stripes

    def files(self) -> list[FileRecord]:
        return [file for origin in self._origins for file in origin.files()]

    def check_unchanged(self) -> None:
        for origin in self._origins:
            origin.check_unchanged()

    def _project(self, columns: Sequence[str]) -> dd.DataFrame:
        wanted = set(columns)
        frame: dd.DataFrame = self._frame[[name for name in self._frame.columns if str(name) in wanted]]
        return frame

    def _tables(self, columns: Sequence[str]) -> list[Delayed]:
        needed = self._filter.needs(self._select(columns))
        convert = Sealed(_convert, needed, self._filter, list(columns))
        return [partitions.task("read-partition", convert, part) for part in self._project(needed.names).to_delayed()]

    def _find_schema(self) -> pa.Schema:
        """The dtypes tell most types. For objects and unknown categories, only a pass over their values does."""
        from distributed import futures_of  # slow to import, and most inputs never need it

        declared = to_arrow(self._meta).schema
        vague = [name for name, values in columns_of(self._meta).items() if _is_vague(values.dtype)]
        if not vague:
            return schemas.unify([(self.name, declared)])
        tasks = [partitions.task("read-schema", _schema_of, part) for part in self._project(vague).to_delayed()]
        with open_runner(next((future.client for future in futures_of(self._frame)), None), False) as runner:
            found = runner.compute(tasks, "Finding types")
        known = schemas.untyped(declared, vague)
        return schemas.unify([(self.name, known), *((f"partition {i}", schema) for i, schema in enumerate(found))])


def _is_vague(dtype: object) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return dd.utils.UNKNOWN_CATEGORIES in dtype.categories
    return bool(dtype == np.dtype(object))


def _schema_of(partition: pd.DataFrame) -> pa.Schema:
    table = readable_columns(partition)
    return pa.schema([f for f in table.schema if f.metadata or table[f.name].null_count < table.num_rows])


def _convert(partition: pd.DataFrame, schema: pa.Schema, row_filter: RowFilter, columns: list[str]) -> pa.Table:
    table = schemas.conform(to_arrow(partition), schema, "a partition of the Dask dataframe")
    return row_filter.apply(table).select(columns)


def _widths(table: pa.Table) -> list[float]:
    """Bytes a value. Without rows to go by, that of a 64-bit number."""
    return [max(column.nbytes / len(column), tiling.NARROWEST) if len(column) else 8.0 for column in table.columns]


def _join(*arguments: pa.Table) -> pa.Table:
    *tables, columns, rows = arguments
    if [table.num_rows for table in tables] != rows:
        raise DataError(
            "The Dask dataframe gave other rows when it was computed again. "
            "Keep its input still and seed what is random in it, or write it to Parquet first."
        )
    return pa.concat_tables([table.select(columns) for table in tables])
