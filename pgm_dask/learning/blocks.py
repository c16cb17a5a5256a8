"""Consecutive rows of the table, coded. A block is never changed, so recomputing one gives the same block."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints


@dataclass(frozen=True, eq=False)
class Block:
    start: int  # the position of its first row in the whole table
    codes: Codes  # (variables, rows), C order: each value's bin
    fine: dict[int, Ints] = field(default_factory=dict)  # cells, if kept, of variables whose bins are coarser
    weights: Floats | None = None  # how many effective rows each row counts for, if not 1

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    def cells(self, variable: int) -> Ints:
        return self.fine[variable] if variable in self.fine else self.codes[variable]

    def tally(self, keys: Ints, size: int, counted: Bools) -> Ints:
        """How many of the `counted` rows have each key, by weight."""
        if self.weights is None:
            return np.bincount(keys[counted], minlength=size)
        return np.bincount(keys[counted], self.weights[counted], size).astype(float)

    def take(self, rows: Ints) -> "Block":
        fine = {variable: cells[rows] for variable, cells in self.fine.items()}
        return Block(
            self.start, self.codes.take(rows, axis=1), fine, None if self.weights is None else self.weights[rows]
        )

    def __sizeof__(self) -> int:  # workers spill and place data by this
        return sum(own.nbytes for own in (self.codes, *self.fine.values(), self.weights) if own is not None)


def joined(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    fine = {variable: np.concatenate([block.fine[variable] for block in blocks]) for variable in blocks[0].fine}
    weights = [block.weights for block in blocks if block.weights is not None]
    codes = np.concatenate([block.codes for block in blocks], axis=1)
    return Block(blocks[0].start, codes, fine, np.concatenate(weights) if weights else None)
