"""pandas frames and Arrow streams, held in the driver's memory.

Their slices travel inside the graph, so a lost worker loses nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pgm_dask.tables import schemas
from pgm_dask.tables.filters import Filter, RowFilter
from pgm_dask.tables.frames import pandas_types, read_stream, readable_columns
from pgm_dask.tables.sized_source import Read, SizedSource
from pgm_dask.tables.tiling import NARROWEST, Extent

PART_ROWS = 65_536  # a table in memory can be cut anywhere, and tiles are made of whole parts


class TableSource(SizedSource):
    """An Arrow table in the driver's memory. `dtypes` are the pandas dtypes that its columns came with."""

    def __init__(self, name: str, table: pa.Table, dtypes: dict[str, str], filters: Sequence[Filter]) -> None:
        self.name = name
        self.schema = schemas.with_uuids_as_text(schemas.unify([(name, table.schema)]))
        self.pandas_types = {column: dtypes[column] for column in self.schema.names if column in dtypes}
        self._table = table
        rows = [min(PART_ROWS, table.num_rows - start) for start in range(0, table.num_rows, PART_ROWS)]
        super().__init__("read-table", rows, RowFilter(filters, self.schema))

    def _sizes(self, schema: pa.Schema, *, encoded: bool) -> NDArray[np.float64]:
        widths = [self._table[name].nbytes / max(1, self._table.num_rows) for name in schema.names]
        return np.outer(self._rows, np.maximum(widths, NARROWEST)).astype(np.float64)

    def _reader(self, extents: Sequence[Extent], schema: pa.Schema, *, encoded: bool) -> Read:
        runs: list[list[int]] = []
        for extent in extents:
            start = extent.part * PART_ROWS + extent.start
            if runs and sum(runs[-1]) == start:
                runs[-1][1] += extent.rows
            else:
                runs.append([start, extent.rows])
        table = self._table.select(schema.names)
        slices = [table.slice(start, rows) for start, rows in runs]
        return _Slice(pa.concat_tables(slices) if len(slices) > 1 else slices[0])


def from_pandas(frame: pd.DataFrame, filters: Sequence[Filter]) -> TableSource:
    return TableSource("the dataframe", readable_columns(frame), pandas_types(frame), filters)


def from_arrow(stream: object, filters: Sequence[Filter]) -> TableSource:
    table = read_stream(stream)
    for name, values in schemas.recorded_ranges(table.schema, table.num_rows).items():
        table = table.append_column(name, pa.array(np.arange(values.start, values.stop, values.step)))
    return TableSource("the Arrow table", table, schemas.recorded_types(table.schema, table.schema), filters)


class _Slice:
    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __call__(self, schema: pa.Schema) -> pa.Table:
        return schemas.conform(self._table, schema, "the table")

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would carry the whole table's buffers.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._table.schema) as stream:
            stream.write_table(self._table)
        return _restore, (sink.getvalue(),)


def _restore(buffer: pa.Buffer) -> _Slice:
    return _Slice(pa.ipc.open_stream(buffer).read_all())
