"""Gives each variable the few states that a network can afford, chosen to keep its dependences."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_dask.columns.axis import Axis
from pgm_dask.columns.binning import MAX_LEVELS, Binning, cut_at, is_ordered, levels, stands_alone, with_none
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core import settings
from pgm_dask.core.arrays import Ints
from pgm_dask.core.errors import SettingsError
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.dataset import Dataset
from pgm_dask.learning.pooling import cross_counts, overdispersion, pool_labels
from pgm_dask.network.structure.contingency import measure_block
from pgm_dask.network.structure.merging import merge_neighbours

_SAMPLE_ROWS = 2**16
_PARTNERS = 8
_FINE_LEVELS, _COARSE_LEVELS = 64, 6  # what is merged; how a number looks as another's partner
_LABEL_GROUPS = 64
_GROUPED_LABELS, _GROUPED_LABEL_ROWS = 2**13, 5  # rarer labels are pooled: by chance they would fit any group


@dataclass(frozen=True)
class BinChoice:
    """The `bins` option."""

    count: int | None
    counts: dict[str, int]
    cuts: dict[str, tuple[Any, ...]]

    @classmethod
    def checked(cls, dataset: Dataset, bins: Any) -> "BinChoice":
        if not isinstance(bins, Mapping):
            return cls(None if bins is None else settings.whole_number("bins", bins, 2, MAX_LEVELS - 1), {}, {})
        counts, cuts = {}, {}
        for name in sorted(dataset.names("bins", bins)):
            if dataset.plans[name].is_labels:
                raise SettingsError(f"bins names {name!r}, which is categorical. Only numbers and times have bins.")
            if isinstance(bins[name], Iterable):
                cuts[name] = _checked_cuts(name, tuple(bins[name]), Axis(dataset.plans[name].value_type))
                dataset.cut(name, cuts[name])
            else:
                counts[name] = settings.whole_number(f"bins[{name!r}]", bins[name], 2, MAX_LEVELS - 1)
        return cls(None, counts, cuts)

    @property
    def setting(self) -> Any:
        plain = {
            n: [float(c) if isinstance(c, numbers.Real) else str(c) for c in cuts] for n, cuts in self.cuts.items()
        }
        return self.counts | plain or self.count

    def wanted(self, variable: Variable, rows: int) -> int:
        """How many bins a number gets. By default, integers keep their few values if there are rows enough."""
        if count := self.counts.get(variable.name, self.count):
            return count
        enough_rows = variable.size <= 10 or rows - variable.nulls >= 50 * variable.size**2
        keeps_values = enough_rows and not isinstance(variable, Gridded)
        return variable.size if keeps_values else default_bins(rows)

    def even(self, variable: Variable, bins: int) -> Binning:
        """The user's edges, if any; else bins of about equal weight."""
        if variable.name in self.cuts:
            axis = variable.axis if isinstance(variable, Gridded) else Axis(variable.dtype)
            return cut_at(variable, np.array([axis.position(cut) for cut in self.cuts[variable.name]]))
        return levels(variable, bins + variable.null_is_state if is_ordered(variable) else MAX_LEVELS)


def default_bins(rows: int) -> int:
    """Grows as the fifth root of the rows, the rate at which a table of three numbers stays filled."""
    return min(max(round(1.1 * rows**0.2), 3), 16)


def code_states(dataset: Dataset, choice: BinChoice, smooth: bool = True) -> CodedTable:
    """The table coded by the network's states."""
    schema = dataset.schema
    wanted = [choice.wanted(variable, schema.rows) for variable in schema]
    open_ones = [
        index
        for index, variable in enumerate(schema)
        if variable.name not in choice.cuts
        and variable.size > (wanted[index] + variable.null_is_state if is_ordered(variable) else MAX_LEVELS)
    ]
    binnings = [choice.even(v, _COARSE_LEVELS if i in open_ones else wanted[i]) for i, v in enumerate(schema)]
    table = dataset.code(binnings, keep_cells=bool(open_ones), smooth=smooth)
    if not open_ones:
        return table
    block, shared = (
        table.sample(_SAMPLE_ROWS, stream(dataset.seed, "states")).blocks[0],
        dataset.runner.share(table.schema),
    )
    groups = [
        open_ones[first :: dataset.runner.threads] for first in range(min(dataset.runner.threads, len(open_ones)))
    ]
    tasks = [
        dataset.runner.task("bins", _choose, block, shared, table.sizes, {i: wanted[i] for i in g}) for g in groups
    ]
    for chosen in dataset.runner.compute(tasks, "Choosing bins"):
        for index, binning in chosen.items():
            binnings[index] = binning
    return table.rebinned(binnings)


def _checked_cuts(name: str, cuts: tuple[Any, ...], axis: Axis) -> tuple[Any, ...]:
    try:
        positions = np.array([axis.position(cut) for cut in cuts])
    except (TypeError, ValueError) as error:
        raise SettingsError(f"bins[{name!r}] has an edge that does not suit the column: {error}.") from None
    if not 0 < len(cuts) < MAX_LEVELS - 1 or np.isnan(positions).any() or (np.diff(positions) <= 0).any():
        raise SettingsError(f"bins[{name!r}] must be 1 to {MAX_LEVELS - 2} edges in rising order, not {list(cuts)!r}.")
    return cuts


def _choose(block: Block, schema: Schema, sizes: Ints, wanted: dict[int, int]) -> dict[int, Binning]:
    pairs = [(index, other) for index in wanted for other in range(len(schema))]
    found = measure_block(block, sizes, pairs)
    excess = (found.gain - found.freedom).reshape(len(wanted), -1)  # by AIC: positive where a partner is of any use
    chosen = {}
    for (index, bins), strength in zip(wanted.items(), excess, strict=True):
        strength[index] = -np.inf
        ranked = np.argsort(-strength, kind="stable")[: min(_PARTNERS, len(schema) - 1)]
        partners = [(block.codes[other], int(sizes[other])) for other in ranked]
        if is_ordered(schema[index]):
            chosen[index] = _bin_numbers(schema[index], block.cells(index), partners, bins)
        else:
            chosen[index] = _group_labels(schema[index], block.cells(index), partners)
    return chosen


def _profiles(rows: Ints, size: int, partners: list[tuple[Ints, int]]) -> list[Ints]:
    """(size, the partner's bins) counts for each partner whose dependence is well beyond chance."""
    return [counts for partner in partners if overdispersion(counts := cross_counts(rows, size, *partner)) > 1]


def _bin_numbers(variable: Variable, cells: Ints, partners: list[tuple[Ints, int]], bins: int) -> Binning:
    fine = levels(variable, min(max(_FINE_LEVELS, 2 * bins), MAX_LEVELS))
    size = fine.size - variable.null_is_state
    of_cell = fine.of_cell[: variable.size - variable.null_is_state]
    weights = fine.totals(variable.counts)[:size]
    profiles = _profiles(fine.codes[cells], size, partners)
    if not profiles:
        return levels(variable, bins + variable.null_is_state)
    alone = np.zeros(size, bool)  # a point mass that is common enough to fill a bin
    alone[of_cell[stands_alone(variable)[: len(of_cell)]]] = True
    alone &= weights * bins >= weights.sum() / 2
    sampled = np.ceil(weights * len(cells) / (variable.counts.sum() + variable.nulls)).astype(int)
    return with_none(variable, merge_neighbours(sampled, profiles, alone, bins)[of_cell])


def _group_labels(variable: Variable, cells: Ints, partners: list[tuple[Ints, int]]) -> Binning:
    """Labels that behave alike share a state. One that is common enough to fill a state keeps its own."""
    labels = variable.size - variable.null_is_state
    seen = np.bincount(cells, minlength=variable.size)[:labels]
    ranked = np.argsort(-seen, kind="stable")[: min(_GROUPED_LABELS, np.sum(seen >= _GROUPED_LABEL_ROWS))]
    common, grouped = np.split(ranked, [np.sum(seen[ranked] * _LABEL_GROUPS >= seen.sum())])
    row_of_cell = np.full(variable.size + 1, len(grouped))
    row_of_cell[grouped] = np.arange(len(grouped))
    profiles = _profiles(row_of_cell[cells], len(grouped), partners)
    if not profiles:
        return levels(variable, _LABEL_GROUPS)
    return pool_labels(variable, common, grouped, profiles, _LABEL_GROUPS)
