"""What a Parquet file says of itself, without reading its values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pgm_dask.core.errors import DataError
from pgm_dask.engine.frames import require_unique
from pgm_dask.engine.reading import schemas
from pgm_dask.engine.reading.listing import File

# Spark's timestamps reach the year 9999, which nanoseconds would silently wrap around.
READ_OPTIONS = {"coerce_int96_timestamp_unit": "us"}


@dataclass(frozen=True)
class Footer:
    file: File
    schema: pa.Schema  # with pandas' notes
    rows: list[int]  # of each row group
    sizes: dict[str, NDArray[np.float64]]  # uncompressed bytes by row group, of the columns of no fixed width
    dictionaries: frozenset[str]  # text that can be read straight into dictionaries
    ranges: dict[str, range]


def read_footer(file: File) -> Footer:
    with file.open() as handle:
        try:
            parquet = pq.ParquetFile(handle, **READ_OPTIONS)
        except pa.ArrowInvalid:
            file.check_unchanged()
            if handle.read_at(4, max(0, file.record.size - 4)) == b"PAR1" if file.is_local else False:
                raise
            raise DataError(
                f"{file.record.path} has no Parquet footer: it is truncated, still being written, or not Parquet. "
                "Restore it or move it away."
            ) from None
        metadata, schema = parquet.metadata, parquet.schema_arrow
        require_unique(schema.names, file.record.path)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows = [group.num_rows for group in groups]
        sizes: dict[str, NDArray[np.float64]] = {}
        dictionaries = set()
        for leaf, (name, *nested) in enumerate(parquet.reader.column_paths):
            if nested or metadata.schema.column(leaf).physical_type == "BYTE_ARRAY":
                chunks = [group.column(leaf) for group in groups]
                sizes[name] = sizes.get(name, 0) + np.array([chunk.total_uncompressed_size for chunk in chunks], float)
                if not nested and not any("DELTA" in "".join(chunk.encodings) for chunk in chunks):
                    dictionaries.add(name)
        ranges = schemas.recorded_ranges(schema, sum(rows))
        return Footer(file, schema, rows, sizes, frozenset(dictionaries), ranges)
