"""Blocks of a large table rest in 1, 2, 4 or 8 bits a code, which keeps several times the rows off the disk."""

from dataclasses import dataclass

import numpy as np

from pgm_dask.core.arrays import Codes, Ints
from pgm_dask.core.block import Block


@dataclass(frozen=True, eq=False)
class PackedBlock:
    """With n bytes for a variable, byte i holds its rows i, i + n, i + 2n..., so whole vectors are shifted at once."""

    start: int
    rows: int
    bits: list[int]
    columns: list[Codes]
    fine: dict[int, Ints]

    def __sizeof__(self) -> int:  # workers spill and place data by this
        return sum(array.nbytes for array in (*self.columns, *self.fine.values()))


def packed(block: Block) -> PackedBlock:
    bits = [next(bits for bits in (1, 2, 4, 8) if most < 2**bits) for most in block.codes.max(axis=1).tolist()]
    return PackedBlock(block.start, block.rows, bits, list(map(_pack, block.codes, bits)), block.fine)


def unpacked(block: Block | PackedBlock) -> Block:
    if isinstance(block, Block):
        return block
    codes = np.empty((len(block.columns), block.rows), np.uint8)
    for out, column, bits in zip(codes, block.columns, block.bits, strict=True):
        for shift, part in _parts(out, len(column), bits):
            np.right_shift(column[: len(part)], shift, out=part)
            part &= 2**bits - 1
    return Block(block.start, codes, block.fine)


def _pack(codes: Codes, bits: int) -> Codes:
    column = np.zeros(-(-len(codes) * bits // 8), np.uint8)
    for shift, part in _parts(codes, len(column), bits):
        column[: len(part)] |= part * np.uint8(2**shift)
    return column


def _parts(codes: Codes, length: int, bits: int) -> list[tuple[int, Codes]]:
    return [(part * bits, codes[part * length :][:length]) for part in range(8 // bits)]
