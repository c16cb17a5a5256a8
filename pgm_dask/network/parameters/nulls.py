"""Draws nulls from a network, for expectation-maximisation. Draws keep counts whole, and so reductions exact."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Ints
from pgm_dask.learning.blocks import Block
from pgm_dask.network.cpds import CPD, TableCPD
from pgm_dask.network.forest import pack
from pgm_dask.network.graph import parents_first
from pgm_dask.network.kernels.samplers import Scratch, Swarm, fill_nulls

COLD_SWEEPS = 6  # for a chain that starts from nothing


def advance(block: Block, filled: Codes, cpds: Sequence[CPD], seed: int, sweeps: int) -> Bools:
    """Redraws the block's nulls in `filled`. Returns, shaped alike, which values say something about their CPD.

    Those are the observed ones, and the ones with an observed descendant.
    """
    order, informed = np.array(parents_first([cpd.parents for cpd in cpds])), np.empty(filled.shape, bool)
    scratch = Swarm.of(1, len(cpds)), Scratch.of(len(cpds), seed)
    fill_nulls(pack(cpds), order, block.codes, filled, informed, int(block.start), sweeps, *scratch)
    return informed


def completed(block: Block, cpds: Sequence[CPD], seed: int) -> Block:
    """A variable without edges keeps its nulls: draws would add only noise to what its observed values say."""
    filled = block.codes.copy()
    advance(block, filled, cpds, seed, COLD_SWEEPS)
    parents = {parent for cpd in cpds for parent in cpd.parents}
    alone = [variable for variable, cpd in enumerate(cpds) if not cpd.parents and variable not in parents]
    filled[alone] = block.codes[alone]
    return Block(block.start, filled)


def informed_counts(filled: Block, informed: Bools, cpds: Sequence[TableCPD]) -> list[Ints]:
    """Counts for each of these tables, over the rows in which its variable is informed."""
    counts: list[Ints] = []
    for child, cpd in enumerate(cpds):
        shape = cpd.probabilities.shape
        entries = np.ravel_multi_index(tuple(filled.codes[[*cpd.parents, child]]), shape)
        counts.append(filled.tally(entries, cpd.probabilities.size, informed[child]).reshape(shape))
    return counts


def expected_counts(block: Block, cpds: Sequence[TableCPD], seed: int) -> list[Ints]:
    filled = block.codes.copy()
    informed = advance(block, filled, cpds, seed, COLD_SWEEPS)
    return informed_counts(replace(block, codes=filled), informed, cpds)
