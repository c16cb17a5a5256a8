"""A Parquet dataset as a source. It plans tiles from `footers` and hands each to `decoding`. A part is a row group."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pgm_dask.tables import hive, schemas
from pgm_dask.tables.filters import Filter, RowFilter
from pgm_dask.tables.listing import File, FileRecord, Listing, require_same
from pgm_dask.tables.parquet.decoding import Piece, read_pieces
from pgm_dask.tables.parquet.footers import common_schema, read_footer, read_footers
from pgm_dask.tables.sized_source import Read, SizedSource
from pgm_dask.tables.tiling import NARROWEST, Segment

_CHUNK_BYTES = 1_000  # what a column of one row group costs beside its values
_SAMPLE_ROWS = 256


class _RowGroup(NamedTuple):
    file: int
    number: int
    first_row: int  # in the file


class ParquetSource(SizedSource):
    _label = "read-parquet"

    def __init__(self, listing: Listing, filters: Sequence[Filter]) -> None:
        self.name, self._listing, self._filters = listing.name, listing, filters
        self._first = read_footer(listing.files[0])
        self._files, self._keys = self._prune(listing.files)
        self._footers = [self._first] if self._files == listing.files[:1] else read_footers(self._files)
        stored = common_schema(self._footers or [self._first])
        self.schema = schemas.unify([("the files", stored), ("the folder names", self._keys.schema)])
        self.pandas_types = schemas.recorded_types(self._first.schema, self.schema)
        self._filter = RowFilter(filters, self.schema)
        self._groups = [
            _RowGroup(file, number, first_row)
            for file, footer in enumerate(self._footers)
            for number, first_row in enumerate(list(accumulate(footer.rows, initial=0))[:-1])
        ]
        self._rows = [rows for footer in self._footers for rows in footer.rows]

    def files(self) -> list[FileRecord]:
        return [file.record for file in self._files]

    def check_unchanged(self) -> None:
        now = self._listing.list_again()
        require_same(self._files, self._prune(now)[0])

    def _prune(self, files: list[File]) -> tuple[list[File], pa.Table]:
        """The files that the filters leave, going by their folders' names, and their keys."""
        keys = hive.typed(hive.keys_of(files), schemas.recorded_text(self._first.schema))
        keys = keys.select([name for name in keys.column_names if name not in self._first.schema.names])
        by_key = RowFilter([condition for condition in self._filters if condition[0] in keys.column_names], keys.schema)
        if not by_key:
            return files, keys
        passed = by_key.mask(keys).to_pylist()
        return [file for file, passes in zip(files, passed, strict=True) if passes], by_key.apply(keys)

    def _sizes(self, schema: pa.Schema, *, encoded: bool) -> NDArray[np.float64]:
        widths = np.array([_width(stored) for stored in schema.types])
        if not encoded and any(self._rows):
            widths = np.maximum(widths, self._sampled_widths(schema))
        stored = np.outer([size for footer in self._footers for size in footer.mean_sizes], np.ones(len(schema)))
        columns, first = {name: column for column, name in enumerate(schema.names)}, 0
        for footer in self._footers:
            for name in footer.sizes.keys() & columns.keys():
                stored[first : first + len(footer.rows), columns[name]] = footer.sizes[name]
            first += len(footer.rows)
        sizes: NDArray[np.float64] = np.maximum(np.outer(self._rows, widths), stored)
        return sizes + _CHUNK_BYTES

    def _sampled_widths(self, schema: pa.Schema) -> list[float]:
        """Footers do not tell how long text is once it leaves its dictionary."""
        part = int(np.argmax(self._rows))
        sample = self._reader([Segment(part, 0, min(_SAMPLE_ROWS, self._rows[part]))], schema, encoded=False)()
        return [0 if pa.types.is_dictionary(column.type) else column.nbytes / len(column) for column in sample.columns]

    def _reader(self, segments: Sequence[Segment], schema: pa.Schema, *, encoded: bool) -> Read:
        runs: list[list[Segment]] = []
        for segment in segments:
            if runs and self._continues(runs[-1][-1], segment):
                runs[-1].append(segment)
            else:
                runs.append([segment])
        return partial(read_pieces, [self._piece(run) for run in runs], schema, encoded=encoded)

    def _continues(self, before: Segment, segment: Segment) -> bool:
        first, second = self._groups[before.part], self._groups[segment.part]
        return first.file == second.file and first.first_row + before.stop == second.first_row + segment.start

    def _piece(self, segments: list[Segment]) -> Piece:
        group, rows = self._groups[segments[0].part], sum(segment.rows for segment in segments)
        footer, start = self._footers[group.file], group.first_row + segments[0].start
        return Piece(
            file=footer.file,
            groups=sorted({self._groups[segment.part].number for segment in segments}),
            skip=segments[0].start,
            rows=rows,
            stored=footer.names,
            ranges={name: values[start : start + rows] for name, values in footer.ranges.items()},
            keys={name: self._keys[name][group.file] for name in self._keys.column_names},
        )


def _width(stored: pa.DataType) -> float:
    try:
        return float(max(NARROWEST, stored.bit_width / 8))
    except ValueError:  # no fixed width
        return NARROWEST
