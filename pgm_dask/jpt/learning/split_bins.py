"""Pools the rare labels of a column by how they behave, where it has more labels than a split can tell apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered, levels
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Ints
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.dataset import Dataset
from pgm_dask.learning.pooling import cross_counts, overdispersion, pool_labels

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
        profile = cross_counts(cells, labels, binning.codes[block.cells(other)], binning.size)[rare]
        if other != index and overdispersion(profile) > _RELIABLE:
            profiles = sorted([*profiles, profile], key=overdispersion, reverse=True)[:_MOST_PARTNERS]
    return pool_labels(variable, common, rare, profiles, _POOLS) if profiles else None


def _recoded(block: Block, binnings: dict[int, Binning]) -> Block:
    codes = block.codes.copy()
    for variable, binning in binnings.items():
        codes[variable] = binning.codes[block.cells(variable)]
    return replace(block, codes=codes)


# Splits are searched on this many values, within these numbers of rows.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**25, 2**14, 2**20


def coded(dataset: Dataset, smooth: bool = True) -> CodedTable:
    """Splits read a variable's levels, a byte each; leaves count its cells, which may be more."""
    return dataset.code([_levels(variable) for variable in dataset.schema], keep_cells=True, smooth=smooth)


def _levels(variable: Variable) -> Binning:
    """Where there is room, empty cells are levels too, so that a threshold can lie in the middle of a gap."""
    fits = variable.size <= MAX_LEVELS
    return Binning(np.arange(variable.size, dtype=np.int32)) if fits else levels(variable, MAX_LEVELS)


def sample_of(table: CodedTable, seed: int) -> CodedTable:
    rows = int(np.clip(_SAMPLED_VALUES // len(table.schema), _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    return table.sample(rows, stream(seed, "splits"))
