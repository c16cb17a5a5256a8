"""A decoded tile, held between the survey and the coding so that the files are read only once."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from pgm_dask.core.arrays import Ints
from pgm_dask.engine.packing import Packed, scratch
from pgm_dask.stats.coding import keyed


@dataclass(frozen=True, eq=False)
class CompactTile:
    """Each chunk of each column as `keyed` gives it. Where a chunk has few values, its keys are packed."""

    num_rows: int
    chunks: dict[str, list[tuple[pa.Array, Packed | Ints | None]]]

    @classmethod
    def of(cls, tile: pa.Table) -> "CompactTile":
        chunks = {
            name: [(values, _at_rest(keys, len(values))) for values, keys in keyed(column)]
            for name, column in zip(tile.column_names, tile.columns, strict=True)
        }
        return cls(tile.num_rows, chunks)

    @classmethod
    def side_by_side(cls, tiles: list["CompactTile"]) -> "CompactTile":
        return cls(tiles[0].num_rows, {name: chunks for tile in tiles for name, chunks in tile.chunks.items()})

    @property
    def column_names(self) -> list[str]:
        return list(self.chunks)

    @property
    def nbytes(self) -> int:
        parts = (part for chunks in self.chunks.values() for chunk in chunks for part in chunk)
        return sum(part.nbytes for part in parts if part is not None)

    def keyed(self, name: str) -> Iterator[tuple[pa.Array, Ints | None]]:
        for values, keys in self.chunks[name]:
            yield values, keys.unpack(scratch(keys.rows)) if isinstance(keys, Packed) else keys


def _at_rest(keys: Ints | None, values: int) -> Packed | Ints | None:
    return Packed(keys, values - 1) if keys is not None and values <= 256 else keys
