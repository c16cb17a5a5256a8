"""Sources that know their parts' sizes and read by column, so that `tiling` can plan before any row is read."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pgm_dask.tables import partitions, tiling
from pgm_dask.tables.filters import RowFilter
from pgm_dask.tables.partitions import Sealed
from pgm_dask.tables.source import Compute, Source, Stripe
from pgm_dask.tables.tiling import Extent

Read = Callable[[pa.Schema], pa.Table]  # some rows, in the columns that it is asked for

_NO_FILTER = RowFilter((), pa.schema([]))


class SizedSource(Source):
    """A subclass supplies the sizes of its parts, and a way to read them."""

    def __init__(self, label: str, rows: list[int], row_filter: RowFilter = _NO_FILTER, passing: Collection[int] = ()):
        """`label` names the read tasks, `rows` counts each part's, and every row of the parts in `passing` passes."""
        self._label, self._rows, self._filter, self._passing = label, rows, row_filter, passing
        self._counted: dict[Extent, int] = {}

    @abstractmethod
    def _sizes(self, schema: pa.Schema, *, encoded: bool) -> NDArray[np.float64]:
        """Decoded bytes, parts x columns. With `encoded`, text may stay in dictionaries."""

    @abstractmethod
    def _reader(self, extents: Sequence[Extent], schema: pa.Schema, *, encoded: bool) -> Read:
        """A pure function for a worker, which gives the rows of these extents in any of the schema's columns."""

    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        schema = self._select(columns)
        sizes = self._sizes(schema, encoded=False).sum(axis=1, keepdims=True)
        extents = tiling.cut(self._rows, sizes[:, 0])
        if not extents:
            return partitions.dataframe(self._label, [Sealed(pa.Schema.empty_table)], schema, self)
        runs = tiling.pack(self._share(sizes, extents)[:, 0], tiling.TILE_BYTES)
        return self._dataframe([extents[run] for run in runs], schema, encoded=False)

    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        sizes = self._sizes(self._select(columns), encoded=True)
        # Parquet cannot seek inside a row group, so rows are cut only where one column alone is too large.
        extents = tiling.cut(self._rows, sizes.max(axis=1, initial=0))
        self._count([extent for extent in extents if self._kept(extent) is None], threads, compute)
        if not (extents := [extent for extent in extents if self._kept(extent)]):
            return []
        runs, groups = tiling.tiles(self._share(sizes, extents), threads)
        stripes = [extents[run] for run in runs]
        frames = [self._dataframe(stripes, self._select(columns[group]), encoded=True) for group in groups]
        rows = [sum(self._kept(extent) or 0 for extent in stripe) for stripe in stripes]
        tiles = zip(*map(partitions.tables, frames), strict=True)
        return [Stripe(*facts) for facts in zip(accumulate(rows, initial=0), rows, map(list, tiles), strict=False)]

    def _dataframe(self, runs: Sequence[Sequence[Extent]], schema: pa.Schema, *, encoded: bool) -> dd.DataFrame:
        """A partition for each run. One whose rows all pass the filter does not read the filter's columns."""
        reads, needed = [], self._filter.needs(schema)
        for run in runs:
            row_filter = _NO_FILTER if all(self._kept(extent) == extent.rows for extent in run) else self._filter
            reads.append(Sealed(_read, self._reader(run, needed, encoded=encoded), row_filter))
        return partitions.dataframe(self._label, reads, schema, self)

    def _kept(self, extent: Extent) -> int | None:
        """How many of its rows pass the filter, if that is known."""
        return extent.rows if not self._filter or extent.part in self._passing else self._counted.get(extent)

    def _count(self, extents: list[Extent], threads: int, compute: Compute) -> None:
        """Reads the filter's columns only, and only once for all the passes of a job."""
        if not extents:
            return
        schema = self._filter.schema
        sizes = self._share(self._sizes(schema, encoded=True), extents).sum(axis=1)
        runs = [extents[run] for run in tiling.pack(sizes, tiling.tile_budget(sizes.sum(), threads))]
        calls = [Sealed(_count, self._reader(run, schema, encoded=True), self._filter, run) for run in runs]
        counts = np.concatenate(compute([partitions.task("read-count", call) for call in calls]))
        self._counted |= zip(extents, counts.tolist(), strict=True)

    def _share(self, sizes: NDArray[np.float64], extents: Sequence[Extent]) -> NDArray[np.float64]:
        """From the sizes of parts to the sizes of extents."""
        shares = np.array([[extent.rows / self._rows[extent.part]] for extent in extents])
        return np.asarray(sizes[[extent.part for extent in extents]] * shares)


def _read(schema: pa.Schema, read: Read, row_filter: RowFilter) -> pa.Table:
    return row_filter.apply(read(row_filter.needs(schema))).select(schema.names) if row_filter else read(schema)


def _count(read: Read, row_filter: RowFilter, extents: Sequence[Extent]) -> NDArray[np.int64]:
    starts = list(accumulate((extent.rows for extent in extents[:-1]), initial=0))
    return np.add.reduceat(row_filter.mask(read(row_filter.schema)).to_numpy(), starts, dtype=np.int64)
