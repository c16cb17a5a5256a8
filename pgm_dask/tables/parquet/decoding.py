"""The work of a read task: pieces of Parquet files into one Arrow table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pgm_dask.core.errors import DataError
from pgm_dask.tables import schemas
from pgm_dask.tables.files import File
from pgm_dask.tables.parquet.footers import open_parquet

_BATCH_ROWS = 32_768
_FEWEST_CHUNK_ROWS = 200_000  # smaller chunks cost more to handle than to join
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Piece:
    """`rows` rows from some row groups of a file, after `skip` rows."""

    file: File
    groups: list[int]
    skip: int
    rows: int
    stored: frozenset[str]  # the names of the file's columns
    renamed: dict[str, str]  # what the file calls a column, where that differs
    ranges: dict[str, range]  # columns that the file does not store: a named RangeIndex
    keys: dict[str, pa.Scalar]  # and what its folders' names say


def read_pieces(pieces: Sequence[Piece], schema: pa.Schema, *, encoded: bool) -> pa.Table:
    """With `encoded`, text stays in the dictionaries that Parquet keeps it in, and no row becomes a string."""
    text = {field.name for field in schema if schemas.is_text(field.type)}
    wanted = schemas.with_dictionaries(schema) if encoded else schema
    names = schema.names
    read = ((piece.file.record.path, _read(piece, names, text)) for piece in pieces)
    tables = []
    for _, alike in groupby(read, lambda pair: pair[1].schema):  # a cast for many small files, not one for each
        paths, parts = zip(*alike, strict=True)
        where = paths[0] + (f" to {paths[-1]}" if len(paths) > 1 else "")
        tables.append(schemas.conform(_join(parts), wanted, where))
    return _join(tables)


def _join(tables: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    if table.num_columns and table.num_rows < _FEWEST_CHUNK_ROWS * (table.column(0).num_chunks - 1):
        return table.unify_dictionaries().combine_chunks()
    return table


def _read(piece: Piece, names: list[str], text: set[str]) -> pa.Table:
    own = {piece.renamed.get(name, name): name for name in names if name in piece.stored}
    with piece.file.open() as handle:
        try:
            table = _decode(handle, piece, list(own), {stored for stored, name in own.items() if name in text})
        except OSError as error:
            if "DictAccumulator" not in str(error):
                raise
            table = _decode(handle, piece, list(own), set())  # Arrow cannot read delta-encoded text into dictionaries
    if piece.renamed:
        table = table.rename_columns([own.get(name, name) for name in table.column_names])
    if table.num_rows != piece.rows:
        raise DataError(f"{piece.file.record.path} holds fewer rows than its footer says. Restore it or move it away.")
    for name, values in piece.ranges.items():
        table = table.append_column(name, pa.array(np.arange(values.start, values.stop, values.step)))
    for name, value in piece.keys.items():
        if name in names and name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, piece.rows))
    return table


def _decode(handle: Any, piece: Piece, names: list[str], dictionaries: set[str]) -> pa.Table:
    large = piece.file.record.size > _BUFFER_BYTES
    parquet = open_parquet(
        handle,
        read_dictionary=dictionaries,
        pre_buffer=not piece.file.is_local and not piece.skip,  # one request for neighbouring columns
        buffer_size=_BUFFER_BYTES if large else 0,
    )
    if piece.rows == sum(parquet.metadata.row_group(group).num_rows for group in piece.groups):
        return parquet.read_row_groups(piece.groups, names, use_threads=False)
    return _read_in_batches(parquet, piece, names)


def _read_in_batches(parquet: pq.ParquetFile, piece: Piece, names: list[str]) -> pa.Table:
    """Parquet cannot seek to a row, so the rows before the piece are decoded and dropped."""
    batches, position, stop = [], 0, piece.skip + piece.rows
    for batch in parquet.iter_batches(min(_BATCH_ROWS, piece.rows), piece.groups, names, use_threads=False):
        first, last = max(piece.skip - position, 0), min(stop - position, batch.num_rows)
        if first < last:
            batches.append(batch.slice(first, last - first))
        position += batch.num_rows
        if position >= stop:
            break
    return pa.Table.from_batches(batches)
