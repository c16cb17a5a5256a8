"""What Parquet files say of themselves, without their values being read."""

import base64
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from pgm_dask.core.errors import DataError
from pgm_dask.tables import schemas
from pgm_dask.tables.frames import require_unique
from pgm_dask.tables.listing import File

T = TypeVar("T")

_REQUESTS_AT_ONCE = 32
_SMALL_FILE_BYTES = 200_000


@dataclass(frozen=True)
class Footer:
    file: File
    schema: pa.Schema  # with pandas' notes
    names: frozenset[str]
    rows: list[int]  # of each row group
    mean_sizes: list[float]  # uncompressed bytes of a column in each row group, where `sizes` does not tell
    sizes: dict[str, list[int]]  # the same, for each column of no fixed width
    ranges: dict[str, range]  # a named index that is noted instead of stored


def open_parquet(handle: Any, **options: Any) -> pq.ParquetFile:
    # Spark's timestamps reach the year 9999, which nanoseconds would silently wrap around.
    return pq.ParquetFile(handle, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options)


def read_footers(files: Sequence[File]) -> list[Footer]:
    return _for_each(read_footer, files)


def read_footer(file: File) -> Footer:
    with file.open() as handle:
        parquet = _open_whole(file, handle)
        metadata = parquet.metadata
        schema = _as_written(parquet.schema_arrow, (metadata.metadata or {}).get(b"ARROW:schema"))
        require_unique(names := schema.names, file.record.path)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows = [group.num_rows for group in groups]
        # A look at every column chunk costs as much as reading a small file.
        sizes = _variable_sizes(parquet, groups) if file.record.size > _SMALL_FILE_BYTES else {}
        mean_sizes = [0 if sizes else group.total_byte_size / max(1, len(schema)) for group in groups]
        return Footer(
            file, schema, _shared(frozenset(names)), rows, mean_sizes, sizes, schemas.recorded_ranges(schema, sum(rows))
        )


def common_schema(footers: Sequence[Footer]) -> pa.Schema:
    """Writers guess a type for a column without values, so a file has a say only on the columns that it fills."""
    footers = [footer for footer in footers if sum(footer.rows)] or footers[:1]
    runs = [list(run) for _, run in groupby(footers, lambda footer: footer.schema)]
    types: dict[str, pa.DataType] = {}
    disputed = {
        field.name for run in runs for field in run[0].schema if types.setdefault(field.name, field.type) != field.type
    }
    if disputed:
        blanks = _for_each(partial(_blank_columns, disputed), [footer.file for footer in footers])
        named = [
            (footer.file.record.path, schemas.untyped(footer.schema, blank))
            for footer, blank in zip(footers, blanks, strict=True)
        ]
    else:
        named = [(run[0].file.record.path, run[0].schema) for run in runs]
    ranges = {name: pa.int64() for footer in footers for name in footer.ranges}
    return schemas.unify([*named, ("the index", pa.schema(ranges))])


def _for_each(function: Callable[[File], T], files: Sequence[File]) -> list[T]:
    if all(file.is_local for file in files):  # no waiting to overlap, and threads would only fight for the GIL
        return [function(file) for file in files]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, files))


def _open_whole(file: File, handle: Any) -> pq.ParquetFile:
    try:
        return open_parquet(handle)
    except pa.ArrowInvalid:
        handle.seek(max(0, file.record.size - 4))
        if file.record.size > 8 and handle.read(4) in (b"PAR1", b"PARE"):
            raise
    raise DataError(
        f"{file.record.path} has no Parquet footer: it is truncated, still being written, or not Parquet. "
        "Restore it or move it away."
    )


@lru_cache(maxsize=4)
def _shared(names: frozenset[str]) -> frozenset[str]:
    """One object for the files that agree, so that a task's pickle holds it once."""
    return names


def _variable_sizes(parquet: pq.ParquetFile, groups: list[pq.RowGroupMetaData]) -> dict[str, list[int]]:
    sizes: dict[str, list[int]] = {}
    for leaf, (name, *nested) in enumerate(parquet.reader.column_paths):
        if nested or parquet.schema.column(leaf).physical_type == "BYTE_ARRAY":
            before = zip(sizes.get(name, [0] * len(groups)), groups, strict=True)
            sizes[name] = [size + group.column(leaf).total_uncompressed_size for size, group in before]
    return sizes


def _as_written(schema: pa.Schema, note: bytes | None) -> pa.Schema:
    """Arrow restores only dictionaries of text. A dictionary of numbers was meant as categories too."""
    for name in _written_dictionaries(note) if note else ():
        if (index := schema.get_field_index(name)) >= 0:
            stored = schema.field(index).type
            if not pa.types.is_dictionary(stored):
                schema = schema.set(index, pa.field(name, pa.dictionary(pa.int32(), stored)))
    return schema


@lru_cache(maxsize=4)
def _written_dictionaries(note: bytes) -> list[str]:
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(note)))
    return [field.name for field in written if pa.types.is_dictionary(field.type)]


def _blank_columns(names: set[str], file: File) -> set[str]:
    with file.open() as handle:
        parquet = open_parquet(handle)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        return {
            name
            for leaf, (name, *nested) in enumerate(parquet.reader.column_paths)
            if name in names and not nested and all(_is_blank(group.column(leaf)) for group in groups)
        }


def _is_blank(chunk: pq.ColumnChunkMetaData) -> bool:
    return not chunk.num_values or (chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values)
