"""Information between variables, from tables that are counted on each block and added up."""

from collections.abc import Sequence

import numpy as np

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.network import Dependence
from pgm_dask.network.structure.contingency import Families, Information, count, information, runs


def pairwise_dependence(table: CodedTable) -> tuple[Floats, Floats]:
    """Mutual information and p-values for all pairs; the diagonal holds each variable's entropy."""
    sizes = table.sizes
    groups = _groups(table, sizes * np.cumsum(sizes[::-1])[::-1])
    tasks = [
        table.runner.task("information", _pair_tests, table.sum("counts", _count_pairs, group, sizes), group, sizes)
        for group in groups
    ]
    nats, p_values = np.zeros((2, len(sizes), len(sizes)))
    for group, found in zip(groups, table.runner.compute(tasks, "Measuring dependence"), strict=True):
        firsts, seconds = _pairs(group, sizes).members.reshape(-1, 2).T
        for matrix, values in zip((nats, p_values), found, strict=True):
            matrix[firsts, seconds] = matrix[seconds, firsts] = values
    return nats, p_values


def measure_dependence(table: CodedTable) -> Dependence:
    nats, p_values = pairwise_dependence(table)
    return Dependence(nats, p_values.astype(np.float32))


def family_information(table: CodedTable, families: Sequence[Sequence[int]], label: str) -> Information:
    """What the last two members of each family say of each other, given the rest."""
    batches = _batches(table, families)
    tasks = [table.runner.task("information", information, table.sum("counts", count, b), b) for b in batches]
    return Information(*np.concatenate(table.runner.compute(tasks, label), axis=1))


def family_counts(table: CodedTable, families: Sequence[Sequence[int]], label: str) -> list[Ints]:
    batches = _batches(table, families)
    counted = table.runner.compute([table.sum("counts", count, batch) for batch in batches], label)
    return [counts for batch, flat in zip(batches, counted, strict=True) for counts in batch.tables(flat)]


def _batches(table: CodedTable, families: Sequence[Sequence[int]]) -> list[Families]:
    groups = _groups(table, Families.of(families, table.sizes).cells)
    return [Families.of(families[group.start : group.stop], table.sizes) for group in groups]


def _groups(table: CodedTable, cells: Ints) -> list[range]:
    return runs(cells, table.runner.threads // len(table.blocks) or 1)  # also occupies threads that have no block


def _pairs(firsts: range, sizes: Ints) -> Families:
    rows, seconds = np.nonzero(np.arange(len(sizes)) >= np.array(firsts)[:, None])
    return Families.pairs(rows + firsts.start, seconds, sizes)


def _count_pairs(block: Block, firsts: range, sizes: Ints) -> Ints:
    return count(block, _pairs(firsts, sizes))


def _pair_tests(counts: Ints, firsts: range, sizes: Ints) -> tuple[Floats, Floats]:
    found = information(counts, _pairs(firsts, sizes))
    return found.nats, found.p_values
