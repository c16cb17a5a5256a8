"""Expectation-maximisation with draws in place of expectations, which keeps counts whole and reductions exact."""

from collections.abc import Sequence

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints
from pgm_dask.learning.blocks import Block
from pgm_dask.network.cpds import CPD
from pgm_dask.network.forest import pack
from pgm_dask.network.graph import parents_first
from pgm_dask.network.kernels.null_draws import fill_nulls

COLD_SWEEPS = 6  # for a chain that starts from nothing


def advance(block: Block, filled: Codes, cpds: Sequence[CPD], seed: int, sweeps: int) -> list[Ints]:
    """Redraws the block's nulls in `filled`. Returns counts, (nodes, states), for the leaves of each CPD's tree."""
    forest = pack(cpds)
    order = np.array(parents_first([cpd.parents for cpd in cpds]))
    counts = np.zeros(len(forest.probabilities), np.int64)
    fill_nulls(forest, order, block.codes, filled, block.start, seed, sweeps, counts)
    pieces = np.split(counts, forest.slots[forest.roots[1:-1]])
    return [piece.reshape(-1, size) for piece, size in zip(pieces, forest.sizes, strict=True)]


def completed(block: Block, cpds: Sequence[CPD], seed: int) -> Block:
    """A variable without edges keeps its nulls: draws would add only noise to what its observed values say."""
    filled = block.codes.copy()
    advance(block, filled, cpds, seed, COLD_SWEEPS)
    parents = {parent for cpd in cpds for parent in cpd.parents}
    alone = [variable for variable, cpd in enumerate(cpds) if not cpd.parents and variable not in parents]
    filled[alone] = block.codes[alone]
    return Block(block.start, filled)


def expected_counts(block: Block, cpds: Sequence[CPD], seed: int) -> list[Ints]:
    return advance(block, block.codes.copy(), cpds, seed, COLD_SWEEPS)


def as_table(leaf_counts: Ints | Floats, shape: tuple[int, ...]) -> Floats:
    """A table's counts, from those of its tree."""
    return np.asarray(leaf_counts.ravel()[-int(np.prod(shape)) :].reshape(shape), float)
