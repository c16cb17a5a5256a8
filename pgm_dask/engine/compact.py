"""A decoded tile, held between the survey and the coding so that the files are read only once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pgm_dask.core.arrays import Ints
from pgm_dask.engine.packing import Packed
from pgm_dask.stats.coding import keyed


class CompactTile:
    """Each chunk as `keyed` gives it. Where a chunk has few values, its keys are packed."""

    def __init__(self, tile: pa.Table) -> None:
        self.column_names, self.num_rows = tile.column_names, tile.num_rows
        self._chunks = {
            name: [(values, _at_rest(keys, len(values))) for values, keys in keyed(column)]
            for name, column in zip(tile.column_names, tile.columns, strict=True)
        }
        parts = (part for chunks in self._chunks.values() for chunk in chunks for part in chunk)
        self.nbytes = sum(part.nbytes for part in parts if part is not None)

    def keyed(self, name: str) -> Iterator[tuple[pa.Array, Ints | None]]:
        for values, keys in self._chunks[name]:
            yield values, keys.unpack(np.empty(keys.rows, np.uint8)) if isinstance(keys, Packed) else keys


def _at_rest(keys: Ints | None, values: int) -> Packed | Ints | None:
    return Packed(keys, values - 1) if keys is not None and values <= 256 else keys
