"""Pools the rare labels of a column by how they behave, where it has more labels than a split can tell apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered, levels, with_none
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Ints
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.dataset import Dataset
from pgm_dask.learning.merging import group_labels

_POOLS = 32
_COMMON = 1 / 500  # of the rows: a label with so many keeps a level of its own
_MOST_TRIED, _MOST_PARTNERS = 96, 8
_NUMBER_BINS, _LABEL_BINS = 4, 16  # of a partner
# A partner's chi-squared over its degrees of freedom. Below this, a label's few rows say more about chance than about
# the label, and pools made from them would flatter any split.
_RELIABLE = 1.5


def pooled(table: CodedTable, sample: CodedTable, judges: Sequence[int]) -> CodedTable:
    """The table with new levels for such columns, or the table itself if no judge tells their labels apart."""
    schema, runner = table.schema, table.runner
    crowded = [v for v, variable in enumerate(schema) if not is_ordered(variable) and variable.size > MAX_LEVELS]
    if not crowded:
        return table
    partners = {
        v: levels(schema[v], _NUMBER_BINS if is_ordered(schema[v]) else _LABEL_BINS) for v in judges[:_MOST_TRIED]
    }
    tasks = [runner.task("pool", _pools, *sample.blocks, v, schema[v], partners) for v in crowded]
    found = {v: binning for v, binning in zip(crowded, runner.compute(tasks, "Pooling labels"), strict=True) if binning}
    if not found:
        return table
    binnings = tuple(found.get(v, binning) for v, binning in enumerate(table.binnings))
    return replace(table.map("code", _recoded, runner.share(found), label="Pooling labels"), binnings=binnings)


def _pools(block: Block, index: int, variable: Variable, partners: dict[int, Binning]) -> Binning | None:
    cells, labels = block.cells(index), variable.size - variable.null_is_state
    seen = np.bincount(cells, minlength=labels)[:labels]
    common = np.argsort(-seen, kind="stable")[: min(np.sum(seen >= _COMMON * block.rows), MAX_LEVELS - _POOLS - 2)]
    rare = np.setdiff1d(np.flatnonzero(seen), common)
    profiles: list[Ints] = []
    for other, binning in partners.items():
        keys = cells.astype(np.int64) * (binning.size + 1) + binning.codes[block.cells(other)]
        profile = np.bincount(keys, minlength=labels * (binning.size + 1))[: labels * (binning.size + 1)]
        profile = profile.reshape(labels, -1)[rare, :-1]
        if other != index and _reliability(profile) > _RELIABLE:
            profiles = sorted([*profiles, profile], key=_reliability, reverse=True)[:_MOST_PARTNERS]
    if not profiles:
        return None
    of_cell = np.full(labels, MAX_LEVELS)  # those that the sample lacks stay together
    of_cell[np.sort(common)] = np.arange(len(common))
    of_cell[rare] = len(common) + group_labels(profiles, _POOLS)
    return with_none(variable, np.unique(of_cell, return_inverse=True)[1])


def _reliability(profile: Ints) -> float:
    """Pearson's chi-squared over its degrees of freedom, less five standard errors."""
    table = profile[profile.any(axis=1)][:, profile.any(axis=0)]
    if min(table.shape) < 2:
        return 0.0
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    statistic = table.sum() * ((table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1)
    return float(statistic / freedom - 5 * np.sqrt(2 / freedom))


def _recoded(block: Block, binnings: dict[int, Binning]) -> Block:
    codes = block.codes.copy()
    for variable, binning in binnings.items():
        codes[variable] = binning.codes[block.cells(variable)]
    return replace(block, codes=codes)


# Splits are searched on this many values, within these numbers of rows.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**25, 2**14, 2**20


def coded(dataset: Dataset) -> CodedTable:
    """Splits read a variable's levels, a byte each; leaves count its cells, which may be more."""
    return dataset.code([_levels(variable) for variable in dataset.schema], keep_cells=True)


def _levels(variable: Variable) -> Binning:
    """Where there is room, empty cells are levels too, so that a threshold can lie in the middle of a gap."""
    fits = variable.size <= MAX_LEVELS
    return Binning(np.arange(variable.size, dtype=np.int32)) if fits else levels(variable, MAX_LEVELS)


def sample_of(table: CodedTable, seed: int) -> CodedTable:
    rows = int(np.clip(_SAMPLED_VALUES // len(table.schema), _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    return table.sample(rows, stream(seed, "splits"))
