"""Groups each variable's cells into a network's bins, so as to keep what it says about the others.

The search for a graph counts tables, and can afford only a few coarse bins. CPDs that lean on an additive fit can
afford many. A number's bins of both kinds come from one ladder of merges.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered, levels, stands_alone, with_none
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats, Ints, offsets
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.dataset import Dataset
from pgm_dask.learning.pooling import cross_counts, overdispersion, pool_labels
from pgm_dask.network.counts.contingency import measure_block
from pgm_dask.network.kernels.merging import PARTNERS, merge_cells
from pgm_dask.network.parameters.features import normal_scores
from pgm_dask.network.structure.bin_choice import BinChoice

SAMPLE_ROWS = 2**16  # a threshold that one row in a thousand passes still has 65
_MOST_PARTNERS = 8
_PARTNER_BINS = 6  # of a number, as another's partner
_BIN_COST = 0.5  # nats that a bin must gain: AIC's price of the one number that an additive fit spends on it
_LABEL_GROUPS = 64  # as many as a number's finest bins
_LOOKUP_SHARE, _LOOKUP_ENTRIES = 0.9, 2**23  # of a label's further rows that repeat its usual partner; 64 MB of counts
_GROUPED_LABELS, _GROUPED_LABEL_ROWS = 2**13, 5  # rarer labels are pooled: by chance they would fit any group


@dataclass(frozen=True, eq=False)
class Ladder:
    """The order in which a number's neighbouring cells merge. Arrays are by the borders between cells."""

    ranks: Ints
    losses: Floats  # in nats

    @property
    def paying(self) -> int:
        """How many bins gain what they cost."""
        return 1 + int(np.count_nonzero(self.losses > _BIN_COST))

    def binning(self, variable: Variable, bins: int) -> Binning:
        return with_none(variable, np.append(0, np.cumsum(self.ranks > len(self.ranks) - bins)))


@dataclass(frozen=True, eq=False)
class Discretised:
    cells: CodedTable  # whose blocks keep their cells
    binnings: tuple[Binning, ...]  # the coarse ones
    ladders: dict[int, Ladder]  # of the numbers that may get finer bins

    @cached_property
    def coarse(self) -> CodedTable:
        return self.cells.rebinned(self.binnings)

    def paying(self, most: int) -> dict[int, int]:
        """How many bins each such number should get: as many as pay, up to `most`, and never fewer than it has."""
        return {v: max(min(ladder.paying, most), self.coarse_bins(v)) for v, ladder in self.ladders.items()}

    def coarse_bins(self, variable: int) -> int:
        return self.binnings[variable].size - self.cells.schema[variable].null_is_state

    def finer(self, bins: Mapping[int, int]) -> CodedTable:
        if all(count == self.coarse_bins(v) for v, count in bins.items()):
            return self.coarse
        return self.cells.rebinned(with_bins(self.cells.schema, self.binnings, self.ladders, bins))


def with_bins(
    schema: Schema, coarse: tuple[Binning, ...], ladders: Mapping[int, Ladder], bins: Mapping[int, int]
) -> list[Binning]:
    return [ladders[v].binning(schema[v], bins[v]) if v in bins else binning for v, binning in enumerate(coarse)]


def discretise(dataset: Dataset, choice: BinChoice, smooth: bool = True) -> Discretised:
    return choose_bins(code_cells(dataset, choice, smooth), choice, dataset.seed)


def code_cells(dataset: Dataset, choice: BinChoice, smooth: bool = True) -> CodedTable:
    """Blocks keep their cells. Their bins are even ones, in which a variable serves as another's partner."""
    grouped = _to_group(dataset.schema, choice)
    partners = [choice.even(v, _PARTNER_BINS if i in grouped else v.size) for i, v in enumerate(dataset.schema)]
    return dataset.code(partners, keep_cells=True, smooth=smooth)


def choose_bins(table: CodedTable, choice: BinChoice, seed: int) -> Discretised:
    """For a table from `code_cells`."""
    schema, runner, binnings, ladders = table.schema, table.runner, list(table.binnings), dict[int, Ladder]()
    if grouped := _to_group(schema, choice):
        block, shared = table.sample(SAMPLE_ROWS, stream(seed, "bins")).blocks[0], runner.share(schema)
        shares = [
            dict(list(grouped.items())[first :: runner.threads]) for first in range(min(runner.threads, len(grouped)))
        ]
        tasks = [runner.task("bins", _choose, block, shared, table.sizes, share) for share in shares]
        for v, chosen in sorted(item for found in runner.compute(tasks, "Choosing bins") for item in found.items()):
            binnings[v] = chosen.binning(schema[v], grouped[v]) if isinstance(chosen, Ladder) else chosen
            ladders |= {v: chosen} if isinstance(chosen, Ladder) and choice.is_open(schema[v]) else {}
    return Discretised(table, tuple(binnings), ladders)


def _to_group(schema: Schema, choice: BinChoice) -> dict[int, int]:
    """The variables that have more cells than coarse bins, with the number of those."""
    most = [choice.wanted(v, schema.rows) if is_ordered(v) else MAX_LEVELS - v.null_is_state for v in schema]
    return {
        i: most[i] for i, v in enumerate(schema) if v.name not in choice.cuts and v.size - v.null_is_state > most[i]
    }


def _choose(block: Block, schema: Schema, sizes: Ints, wanted: dict[int, int]) -> dict[int, Ladder | Binning]:
    found = measure_block(block, sizes, [(index, other) for index in wanted for other in range(len(schema))])
    excess = (found.gain - found.freedom).reshape(len(wanted), -1)  # by AIC: positive where a partner is of any use
    chosen: dict[int, Ladder | Binning] = {}
    for (index, bins), gains in zip(wanted.items(), excess, strict=True):
        gains[index] = -np.inf
        ranked = np.argsort(-gains, kind="stable")[: min(_MOST_PARTNERS, len(schema) - 1)]
        partners = [(block.codes[other], int(sizes[other])) for other in ranked]
        if is_ordered(schema[index]):
            chosen[index] = _ladder(schema[index], block.cells(index), partners, gains[ranked].clip(0).sum(), bins)
        else:
            chosen[index] = _group_labels(schema[index], block.cells(index), partners)
    return chosen


def _profiles(rows: Ints, size: int, partners: list[tuple[Ints, int]]) -> list[Ints]:
    """(size, the partner's bins) counts for each partner whose dependence is well beyond chance."""
    return [counts for partner in partners if overdispersion(counts := cross_counts(rows, size, *partner)) > 1]


def _ladder(variable: Variable, cells: Ints, partners: list[tuple[Ints, int]], gain: float, bins: int) -> Ladder:
    """As Hartemink's method, but a loss counts only beyond chance. `gain` is what the partners say of it, in nats."""
    size = variable.size - variable.null_is_state
    rows, profiles = np.bincount(cells, minlength=size)[:size] + 1e-3, _profiles(cells, size, partners)
    halves = variable.centres(variable.outliers) / 2
    values = (halves - halves[0]) / (halves[-1] - halves[0] or 1.0)
    sums = [rows, rows * (np.cumsum(rows) - rows / 2) / rows.sum(), rows * normal_scores(rows), rows * values]
    table = np.column_stack([*sums, *profiles])
    # A group's sum of values has this variance. Where it is one of a few rows, or of one cell, any shift may pass.
    totals = table.sum(axis=0)
    variances = (table * (values[:, None] - values @ table / np.maximum(totals, 1e-9)) ** 2).sum(axis=0)
    variances[(totals < 30) | (np.count_nonzero(table, axis=0) < 2) | (variances <= 0)] = np.inf
    is_alone = stands_alone(variable)[:size] & (rows * bins >= rows.sum() / 2)  # if common enough to fill a bin
    starts, (costs, losses), ranks = (
        PARTNERS + offsets([p.shape[1] for p in profiles]),
        np.zeros((2, size)),
        np.zeros(size, np.int64),
    )
    merge_cells(
        table, starts, is_alone, (gain + 0.01) / rows.sum(), variances, np.arange(1, size + 1), costs, losses, ranks
    )
    return Ladder(ranks[1:], losses[1:])


def _group_labels(variable: Variable, cells: Ints, partners: list[tuple[Ints, int]]) -> Binning:
    """Labels that behave alike share a bin. One that is common enough to fill a bin keeps its own."""
    labels = variable.size - variable.null_is_state
    if lookup := _by_lookup(variable, cells, partners):
        return lookup
    seen = np.bincount(cells, minlength=variable.size)[:labels]
    ranked = np.argsort(-seen, kind="stable")[: min(_GROUPED_LABELS, np.sum(seen >= _GROUPED_LABEL_ROWS))]
    common, grouped = np.split(ranked, [np.sum(seen[ranked] * _LABEL_GROUPS >= seen.sum())])
    row_of_cell = np.full(variable.size + 1, len(grouped))
    row_of_cell[grouped] = np.arange(len(grouped))
    profiles = _profiles(row_of_cell[cells], len(grouped), partners)
    if not profiles:
        return levels(variable, _LABEL_GROUPS)
    return pool_labels(variable, common, grouped, profiles, _LABEL_GROUPS)


def _by_lookup(variable: Variable, cells: Ints, partners: list[tuple[Ints, int]]) -> Binning | None:
    """Where the labels all but decide a partner with many, as products do brands: a bin for each of the partner's."""
    labels = variable.size - variable.null_is_state
    for codes, size in sorted(partners, key=lambda partner: -partner[1]):
        if _LABEL_GROUPS // 2 < size < MAX_LEVELS - 1 and labels * size <= _LOOKUP_ENTRIES:
            counts = cross_counts(cells, labels, codes, size)
            rows, usual = counts.sum(axis=1), counts.max(axis=1)
            repeats, chance = (rows - 1).clip(min=0).sum(), counts.sum(axis=0).max() / max(rows.sum(), 1)
            if (usual - 1).clip(min=0).sum() >= (_LOOKUP_SHARE + (1 - _LOOKUP_SHARE) * chance) * max(
                repeats, labels / 2
            ):
                return with_none(
                    variable, np.unique(np.where(rows, counts.argmax(axis=1), size), return_inverse=True)[1]
                )
    return None
