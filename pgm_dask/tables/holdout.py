"""Held-out rows that stay held out when a table grows, slides, or is rewritten in another order.

A row's draw is a hash of its values. Copies of a row each get their own draw, or a table with few distinct rows would
lose some of them altogether. Published runs rely on the draws, so a change to the hash needs a new record version.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pgm_dask.columns.axis import Axis, family
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.seeds import within
from pgm_dask.engine.runner import Runner
from pgm_dask.tables import partitions
from pgm_dask.tables.files import FileRecord
from pgm_dask.tables.frames import wrap
from pgm_dask.tables.schemas import value_type
from pgm_dask.tables.source import Compute, Source, Stripe

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Holdout:
    """A smaller share holds out a subset of what a larger one does."""

    share: float
    columns: list[str]  # that are hashed
    is_key: bool  # if so, rows that agree in them go together

    def drawn(self, table: pa.Table, part: int) -> "Drawn":
        hashes = np.zeros(table.num_rows, np.uint64)
        for name in self.columns:
            hashes = _mixed(hashes ^ _hashes(table[name].combine_chunks()))
        if not self.is_key:
            copies = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
            hashes ^= _mixed(np.where(copies > 0, copies + np.uint64(part << 32), copies))
        return Drawn(np.arange(table.num_rows), _mixed(hashes) / 2.0**64).below(self.share)


class Drawn(NamedTuple):
    """Held-out rows."""

    positions: Ints  # in the whole table, in order
    draws: Floats  # from 0 to 1

    def below(self, share: float) -> "Drawn":
        return Drawn(self.positions[self.draws < share], self.draws[self.draws < share])


def count_rows(runner: Runner, source: Source) -> int:
    return sum(stripe.rows for stripe in _stripes(runner, source, source.schema.names[:1]))


def draw(runner: Runner, source: Source, holdouts: Sequence[Holdout]) -> list[Drawn]:
    """The rows that each hold-out takes, in one pass."""
    tables = partitions.tables(source.frame(sorted({name for holdout in holdouts for name in holdout.columns})))
    shared = runner.share(holdouts)
    tasks = [runner.task("draw", _draw, table, part, shared) for part, table in enumerate(tables)]
    counts, found = zip(*runner.compute(tasks, "Choosing held-out rows"), strict=True)
    starts = np.cumsum([0, *counts[:-1]])
    return [
        Drawn(
            np.concatenate([start + part.positions for start, part in zip(starts, parts, strict=True)]),
            np.concatenate([part.draws for part in parts]),
        )
        for parts in zip(*found, strict=True)
    ]


def take(runner: Runner, source: Source, columns: Sequence[str], positions: Ints) -> pd.DataFrame:
    """The rows at some sorted positions, on the driver, with those positions as their index."""
    stripes, schema = _stripes(runner, source, columns), runner.share(source.schema)
    tasks = [
        runner.task("take", _take, tile, within(positions, stripe.start, stripe.rows), schema)
        for stripe in stripes
        for tile in stripe.tiles
    ]
    tiles = runner.compute(tasks, "Reading held-out rows")
    table = pa.table({name: pa.concat_arrays([tile[name] for tile in tiles if name in tile]) for name in columns})
    return wrap(table).set_axis(positions)


def _stripes(runner: Runner, source: Source, columns: Sequence[str]) -> list[Stripe]:
    return source.stripes(columns, threads=runner.threads, compute=lambda tasks: runner.compute(tasks, "Counting rows"))


def _draw(table: pa.Table, part: int, holdouts: Sequence[Holdout]) -> tuple[int, list[Drawn]]:
    return table.num_rows, [holdout.drawn(table, part) for holdout in holdouts]


def _take(tile: pa.Table, positions: Ints, schema: pa.Schema) -> dict[str, pa.Array]:
    """As plain values, since each tile has dictionaries of its own."""
    rows = tile.take(positions)
    return {name: rows[name].cast(value_type(schema.field(name).type)).combine_chunks() for name in rows.column_names}


def _hashes(values: pa.Array) -> Hashes:
    """Equal for equal values, whatever their width, unit or encoding. 0 for a null."""
    if values.null_count == len(values):
        return np.zeros(len(values), np.uint64)
    if pa.types.is_dictionary(values.type):
        distinct = np.append(_hashes(values.dictionary), np.uint64(0))
        return np.asarray(distinct[values.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
    if family(values.type) in ("text", "bytes"):
        encoded = values.cast(pa.large_binary()).dictionary_encode()
        words = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        return np.asarray(np.append(words, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()])
    numbers = values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values
    positions = Axis(numbers.type).positions(numbers).astype(np.float64) + 0.0  # -0.0 becomes 0.0
    return np.where(np.isnan(positions), np.uint64(0), _mixed(positions.view(np.uint64)))


def _mixed(bits: Hashes) -> Hashes:
    """pandas scrambles integers one to one. It maps 0 to 0, hence the inversion."""
    return np.asarray(pd.util.hash_array(~bits))


class Without(Source):
    """A source less the rows at some sorted positions, for a learner."""

    def __init__(self, source: Source, positions: Ints) -> None:
        self.name, self.schema, self.pandas_types = source.name, source.schema, source.pandas_types
        self._source, self._positions = source, positions

    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        stripes, start = [], 0
        for stripe in self._source.stripes(columns, threads=threads, compute=compute):
            dropped = within(self._positions, stripe.start, stripe.rows)
            if rows := stripe.rows - len(dropped):
                tiles = [partitions.task("read-kept", partitions.Sealed(_drop, dropped), tile) for tile in stripe.tiles]
                stripes.append(Stripe(start, rows, tiles))
                start += rows
        return stripes

    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        raise TypeError("Learners read stripes; only the whole source has a frame.")

    def files(self) -> list[FileRecord]:
        return self._source.files()

    def check_unchanged(self) -> None:
        self._source.check_unchanged()


def _drop(tile: pa.Table, positions: Ints) -> pa.Table:
    kept = np.ones(tile.num_rows, bool)
    kept[positions] = False
    return tile.filter(kept)
