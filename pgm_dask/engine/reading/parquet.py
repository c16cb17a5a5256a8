"""Parquet datasets: a part is a row group."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pgm_dask.engine.reading import schemas
from pgm_dask.engine.reading.filters import Filter, RowFilter
from pgm_dask.engine.reading.footers import READ_OPTIONS, read_footer
from pgm_dask.engine.reading.layout import Span
from pgm_dask.engine.reading.listing import File, FileRecord, Listing
from pgm_dask.engine.reading.stored import Read, StoredSource


class ParquetSource(StoredSource):
    _label = "read-parquet"

    def __init__(self, listing: Listing, filters: Sequence[Filter]) -> None:
        self.name, self._listing = listing.name, listing
        with ThreadPoolExecutor(16) as pool:
            self._footers = list(pool.map(read_footer, listing.files))
        self.schema = schemas.unify((footer.file.record.path, footer.schema) for footer in self._footers)
        self.pandas_types = schemas.recorded_types(self._footers[0].schema)
        self._parts = [(footer, group) for footer in self._footers for group in range(len(footer.rows))]
        self._rows = [footer.rows[group] for footer, group in self._parts]
        self._filter = RowFilter(filters, self.schema)

    def files(self) -> list[FileRecord]:
        return [footer.file.record for footer in self._footers]

    def check_unchanged(self) -> None:
        self._listing.check_unchanged()

    def _sizes(self, schema: pa.Schema, *, encoded: bool) -> NDArray[np.float64]:
        return np.outer(self._rows, [6.0] * len(schema))

    def _reader(self, spans: Sequence[Span], schema: pa.Schema, *, encoded: bool) -> Read:
        pieces = [(self._parts[span.part][0].file, self._parts[span.part][1], span) for span in spans]
        return partial(_read, pieces, schema, encoded)


def _read(pieces: list[tuple[File, int, Span]], schema: pa.Schema, encoded: bool) -> pa.Table:
    tables = []
    text = [field.name for field in schema if schemas.is_text(field.type)]
    for file, group, span in pieces:
        with file.open() as handle:
            parquet = pq.ParquetFile(handle, read_dictionary=text, **READ_OPTIONS)
            table = parquet.read_row_group(group, schema.names, use_threads=False).slice(span.start, span.rows)
        tables.append(schemas.conform(table, schema, file.record.path, encoded=encoded))
    return pa.concat_tables(tables)
