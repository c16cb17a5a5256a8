"""Sources that know their parts' sizes and read by column, so that `tiling` can plan before any row is read."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pgm_dask.tables import partitions, tiling
from pgm_dask.tables.filters import RowFilter
from pgm_dask.tables.partitions import Sealed
from pgm_dask.tables.source import Compute, Source, Stripe
from pgm_dask.tables.tiling import Segment

Read = Callable[[], pa.Table]


class SizedSource(Source):
    """A subclass sets the three attributes, and supplies the sizes of its parts and a way to read them."""

    _label: str  # of the read tasks
    _rows: list[int]  # of each part
    _filter: RowFilter

    @abstractmethod
    def _sizes(self, schema: pa.Schema, *, encoded: bool) -> NDArray[np.float64]:
        """Decoded bytes, parts x columns. With `encoded`, text may stay in dictionaries."""

    @abstractmethod
    def _reader(self, segments: Sequence[Segment], schema: pa.Schema, *, encoded: bool) -> Read:
        """A pure function for a worker, which gives the rows of these segments."""

    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        schema = self._select(columns)
        sizes = self._sizes(schema, encoded=True)
        # Parquet cannot seek inside a row group, so rows are cut only where one column alone is too large.
        segments = tiling.cut(self._rows, sizes.max(axis=1, initial=0))
        counts = self._count(segments, threads, compute)
        segments, counts = (
            [segment for segment, count in zip(segments, counts, strict=True) if count],
            counts[counts > 0],
        )
        if not segments:
            return []
        sizes = self._share(sizes, segments)
        budget = tiling.tile_budget(sizes.sum(), threads)
        runs = tiling.pack(sizes.sum(axis=1), budget)
        largest = np.max([sizes[run].sum(axis=0) for run in runs], axis=0)
        groups = tiling.pack(largest, budget if len(runs) < threads else tiling.TILE_BYTES)
        tiles = [
            partitions.tables(
                self._dataframe([segments[run] for run in runs], self._select(columns[group]), encoded=True)
            )
            for group in groups
        ]
        rows = [int(counts[run].sum()) for run in runs]
        starts = list(accumulate(rows, initial=0))
        return [Stripe(starts[i], rows[i], [group[i] for group in tiles]) for i in range(len(runs))]

    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        schema = self._select(columns)
        sizes = self._sizes(schema, encoded=False).sum(axis=1, keepdims=True)
        segments = tiling.cut(self._rows, sizes[:, 0])
        if not segments:
            return partitions.dataframe(self._label, [Sealed(pa.Table.from_batches, [], schema)], schema)
        runs = tiling.pack(self._share(sizes, segments)[:, 0], tiling.TILE_BYTES)
        return self._dataframe([segments[run] for run in runs], schema, encoded=False)

    def _dataframe(self, runs: Sequence[Sequence[Segment]], schema: pa.Schema, *, encoded: bool) -> dd.DataFrame:
        needed = self._select(self._filter.needs(schema.names))
        readers = [self._reader(segments, needed, encoded=encoded) for segments in runs]
        reads = [Sealed(_read, reader, self._filter, schema.names) for reader in readers]
        return partitions.dataframe(self._label, reads, schema)

    def _count(self, segments: list[Segment], threads: int, compute: Compute) -> NDArray[np.int64]:
        """The rows of each segment that pass the filter. Reads the filter's columns only."""
        if not self._filter or not segments:
            return np.array([segment.rows for segment in segments], dtype=np.int64)
        schema = self._select(self._filter.needs([]))
        sizes = self._share(self._sizes(schema, encoded=True), segments).sum(axis=1)
        runs = [segments[run] for run in tiling.pack(sizes, tiling.tile_budget(sizes.sum(), threads))]
        calls = [Sealed(_count, self._reader(run, schema, encoded=True), self._filter, run) for run in runs]
        return np.concatenate(compute([partitions.task("read-count", call) for call in calls]))

    def _share(self, sizes: NDArray[np.float64], segments: Sequence[Segment]) -> NDArray[np.float64]:
        """From the sizes of parts to the sizes of segments."""
        shares = np.array([[segment.rows / self._rows[segment.part]] for segment in segments])
        return np.asarray(sizes[[segment.part for segment in segments]] * shares)


def _read(read: Read, row_filter: RowFilter, columns: list[str]) -> pa.Table:
    return row_filter.apply(read()).select(columns)


def _count(read: Read, row_filter: RowFilter, segments: Sequence[Segment]) -> NDArray[np.int64]:
    starts = list(accumulate((segment.rows for segment in segments[:-1]), initial=0))
    return np.add.reduceat(row_filter.mask(read()).to_numpy(), starts, dtype=np.int64)
