"""Groups each variable's cells into a network's bins, so as to keep what it says about the others.

The search for a graph counts tables, and can afford only a few coarse bins. CPDs that lean on an additive fit can
afford many. A number's bins of both kinds come from one ladder of merges.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered, levels, stands_alone, with_none
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats, Ints, offsets
from pgm_dask.core.seeds import stream
from pgm_dask.engine.tasks import Task
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.dataset import Dataset
from pgm_dask.learning.pooling import cross_counts, overdispersion, pool_labels
from pgm_dask.network.counts.contingency import measure_block
from pgm_dask.network.kernels.merging import PARTNERS, merge_cells
from pgm_dask.network.parameters.features import has_heavy_tail, normal_scores
from pgm_dask.network.structure.bin_choice import BinChoice
from pgm_dask.network.structure.rare_variables import too_rare

T = TypeVar("T")

SAMPLE_ROWS = 2**16  # a threshold that one row in a thousand passes still has 65
_MOST_PARTNERS = 8
_SPARE_ROWS = 1e-3  # in each cell, so that an empty one has a mean
_PARTNER_BINS = 6  # of a number, as another's partner
_BIN_COST = 0.5  # nats that a bin must gain: AIC's price of the one number that an additive fit spends on it
_LABEL_GROUPS = 64  # as many as a number's finest bins
_LOOKUP_SHARE, _LOOKUP_ENTRIES = 0.9, 2**23  # of a label's further rows that repeat its usual partner; 64 MB of counts
_GROUPED_LABELS, _GROUPED_LABEL_ROWS = 2**13, 5  # rarer labels are pooled: by chance they would fit any group


class _Partners(NamedTuple):
    others: list[int]  # the variables that say most of one, strongest first
    nats: float  # what they say in the sample, beyond chance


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
    """For a table from `code_cells`. A sample decides, but some numbers are counted on all rows.

    Those have a heavy tail, where one row that the sample lacks could multiply its group's mean; or a rare partner.
    """
    schema, runner, binnings, ladders = table.schema, table.runner, list(table.binnings), dict[int, Ladder]()
    if not (grouped := _to_group(schema, choice)):
        return Discretised(table, tuple(binnings), ladders)
    sample, shared = table.sample(SAMPLE_ROWS, stream(seed, "bins")), runner.share(schema)
    (block,), sizes, count = sample.blocks, table.sizes, min(runner.threads, len(grouped))
    shares = [dict(list(grouped.items())[first::count]) for first in range(count)]
    partners = runner.task("bins", _merged, [runner.task("bins", _partners, block, sizes, [*own]) for own in shares])
    numbers = [v for v in grouped if is_ordered(schema[v]) and sample.rows < table.rows]
    tailed = {v for v in numbers if has_heavy_tail(schema[v], levels(schema[v], MAX_LEVELS))}
    rare = set(too_rare(table, sample.rows) if numbers else ())
    recounted = runner.task("bins", _recounted, numbers, partners, tailed, rare)
    whole: Task | list[Ints] = table.sum("counts", _count, shared, sizes, partners, recounted) if tailed or rare else []
    tasks = [runner.task("bins", _choose, block, shared, sizes, partners, own, recounted, whole) for own in shares]
    for v, chosen in sorted(_merged(runner.compute(tasks, "Choosing bins")).items()):
        binnings[v] = chosen.binning(schema[v], grouped[v]) if isinstance(chosen, Ladder) else chosen
        ladders |= {v: chosen} if isinstance(chosen, Ladder) and choice.is_open(schema[v]) else {}
    return Discretised(table, tuple(binnings), ladders)


def _to_group(schema: Schema, choice: BinChoice) -> dict[int, int]:
    """The variables that have more cells than coarse bins, with the number of those."""
    most = [choice.wanted(v, schema.rows) if is_ordered(v) else MAX_LEVELS - v.null_is_state for v in schema]
    return {
        i: most[i] for i, v in enumerate(schema) if v.name not in choice.cuts and v.size - v.null_is_state > most[i]
    }


def _recounted(numbers: list[int], partners: dict[int, _Partners], tailed: set[int], rare: set[int]) -> list[int]:
    return [v for v in numbers if v in tailed or rare.intersection(partners[v].others)]


def _merged(parts: list[dict[int, T]]) -> dict[int, T]:
    return {v: own for part in parts for v, own in part.items()}


def _partners(block: Block, sizes: Ints, variables: list[int]) -> dict[int, _Partners]:
    found = measure_block(block, sizes, [(v, other) for v in variables for other in range(len(sizes))])
    excess = (found.gain - found.freedom).reshape(len(variables), -1)  # by AIC: positive where a partner is of any use
    partners = {}
    for v, gains in zip(variables, excess, strict=True):
        gains[v] = -np.inf
        ranked = np.argsort(-gains, kind="stable")[: min(_MOST_PARTNERS, len(sizes) - 1)]
        partners[v] = _Partners(ranked.tolist(), gains[ranked].clip(0).sum() + 0.01)
    return partners


def _count(
    block: Block, schema: Schema, sizes: Ints, partners: dict[int, _Partners], numbers: list[int]
) -> list[list[Ints]]:
    """For each number: its rows by cell, then by cell and by the bins of each partner."""
    counted = []
    for v in numbers:
        cells, size = block.cells(v), len(rows := _rows_by_cell(block, schema, v))
        crossed = (cross_counts(cells, size, block.codes[u], int(sizes[u]), block.weights) for u in partners[v].others)
        counted.append([rows, *crossed])
    return counted


def _rows_by_cell(block: Block, schema: Schema, number: int) -> Ints:
    size = schema[number].size - schema[number].null_is_state
    return np.bincount(block.cells(number), block.weights, size)[:size]


def _choose(
    block: Block, schema: Schema, sizes: Ints, partners: dict[int, _Partners], wanted: dict[int, int],
    recounted: list[int], whole: list[list[Ints]],
) -> dict[int, Ladder | Binning]:  # fmt: skip
    """`whole` has the counts of the `recounted` numbers on all rows."""
    chosen: dict[int, Ladder | Binning] = {}
    on_all_rows = dict(zip(recounted, whole, strict=True))
    for v, bins in wanted.items():
        if is_ordered(schema[v]):
            rows, *crossed = on_all_rows.get(v) or _count(block, schema, sizes, partners, [v])[0]
            gain = partners[v].nats / (_rows_by_cell(block, schema, v) + _SPARE_ROWS).sum()
            chosen[v] = _ladder(schema[v], rows + _SPARE_ROWS, _beyond_chance(crossed), gain, bins)
        else:
            others = [(block.codes[other], int(sizes[other])) for other in partners[v].others]
            chosen[v] = _group_labels(schema[v], block.cells(v), others)
    return chosen


def _beyond_chance(crossed: Iterable[Ints]) -> list[Ints]:
    return [counts for counts in crossed if overdispersion(counts) > 1]


def _ladder(variable: Variable, rows: Floats, profiles: list[Ints], gain: float, bins: int) -> Ladder:
    """As Hartemink's method, but a loss counts only beyond chance. `gain` is what the partners say, in nats a row."""
    size = len(rows)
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
    merge_cells(table, starts, is_alone, gain, variances, np.arange(1, size + 1), costs, losses, ranks)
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
    rows = row_of_cell[cells]
    profiles = _beyond_chance(cross_counts(rows, len(grouped), *partner) for partner in partners)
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
