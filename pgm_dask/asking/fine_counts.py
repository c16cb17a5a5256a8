"""Counts by single cells of a number, for the few pairs on which a narrow condition may miss the rows.

`rates` sees a number in a few ranges. Learning screens for pairs that differ within those, and keeps their counts.
A question then compares the model with the rows under its own condition, and warns only if that misses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgm_dask.asking.inference import Effort, Inference
from pgm_dask.asking.pair_counts import PairCounts
from pgm_dask.asking.rates import MISS, Rate, accumulates, conditions
from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered
from pgm_dask.columns.events import Event, LineEvent
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.wording import condition
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.words import label

_MOST_ENTRIES = 2**19  # 8 pairs of numbers, or 1,000 of a number and a yes/no column
_WORK, _FEWEST_ROWS = 2**22, 2**13  # of the screen: rows x pairs, and 30 rows in a cell
_KEPT_BY_CHANCE, _FALSE_ALARMS = 1, 0.005  # loose bounds: pairs of a table, and for a question about a kept pair


def suspects(
    schema: Schema, coarse: PairCounts, cells: Sequence[Ints], weights: Floats | None, drawn: Ints
) -> list[tuple[int, int]]:
    """(given, variable), clearest first: where the `drawn` rows miss the others, or those jump from cell to cell."""
    from pgm_dask.columns.kernels.fine_rates import strongest_evidence

    fine = replace(coarse, binnings=_by_cell(schema, coarse))
    ranges = np.array([conditions(*own)[-1] + 1 for own in zip(schema, coarse.binnings, strict=True)])
    pairs = np.vstack([coarse.pairs, coarse.pairs[:, ::-1]]).astype(np.int64)
    if not len(pairs := pairs[(fine.sizes > ranges)[pairs[:, 0]]]):
        return []
    both, most = [], max(_WORK // len(pairs), _FEWEST_ROWS)
    for rows, weighed in ((cells, weights), (drawn, None)):
        step = -(-len(rows[0]) // most)
        some = [own[::step] for own in rows]
        both.append((fine.codes(some), coarse.codes(some), np.empty(0) if weighed is None else weighed[::step].copy()))
    adds_up = np.array([accumulates(*own) for own in zip(schema, coarse.sizes.tolist(), strict=True)])
    sizes, evidence = np.array([fine.sizes, coarse.sizes]), np.empty(len(pairs))
    strongest_evidence(both[0], both[1], pairs, sizes, adds_up, MISS, evidence)
    evidence -= np.log(len(pairs) * sizes[0, pairs[:, 0]] * sizes[1, pairs[:, 1]] / _KEPT_BY_CHANCE)
    return [(a, b) for a, b in pairs[np.argsort(-evidence, kind="stable")[: (evidence > 0).sum()]].tolist()]


def fine_counts(
    schema: Schema,
    coarse: PairCounts,
    found: list[tuple[int, int]],
    misfits: Ints,
    cells: Sequence[Ints],
    weights: Floats | None,
) -> PairCounts | None:
    """Of as many suspects as fit. Those among the `misfits` come last, as most of them warn under any condition."""
    known, binnings = {(given, variable) for variable, _, given, _ in misfits.tolist()}, _by_cell(schema, coarse)
    kept, room = [], _MOST_ENTRIES
    for a, b in dict.fromkeys((min(pair), max(pair)) for pair in sorted(found, key=known.__contains__)):
        if (entries := binnings[a].size * binnings[b].size) <= room:
            kept.append((a, b))
            room -= entries
    if not kept:
        return None
    used, codes = set(np.ravel(kept).tolist()), np.zeros((len(schema), len(cells[0])), np.uint8)
    for v in used:
        binnings[v].codes.take(cells[v], out=codes[v])
    binnings = tuple(binnings[v] if v in used else own for v, own in enumerate(coarse.binnings))
    return PairCounts(binnings, np.array(sorted(kept), np.int32)).counted(codes, weights)


@dataclass(frozen=True, eq=False)
class FineRates:
    """The rates of a variable's values, given cells of another, in the model and in the rows."""

    schema: Schema
    inference: Inference
    counts: PairCounts
    variable: int
    given: int

    def message(self, event: Event) -> str | None:
        """How the model misses the rows given this event, if it does. A wide event is for `rates` to judge."""
        if not is_ordered(event.variable) or not self.counts.binnings[self.given].is_identity:
            return None
        cells, sizes = event.weights > event.weights.max() / 2, self._table.sum(axis=1)  # those mostly covered
        if not 0 < sizes[cells].sum() <= sizes.sum() / 2:
            return None
        found = self._miss(cells) or (isinstance(event, LineEvent) and self._cut_cell(event, sizes))
        # A mark on a few rows does not place a number finely, so it is no remedy there.
        mark = ", or add a column that marks them and give that instead" * (not is_ordered(self.schema[self.variable]))
        return f"{found} Learn from the rows you mean alone{mark}." if found else None

    def _miss(self, cells: Bools) -> str | None:
        by_bin, effort = self._table[cells].sum(axis=0), Effort()
        observed, modelled, rows = self._rates(by_bin), self._modelled(cells, effort), by_bin.sum().item()
        is_clear = _evidence(observed, rows, modelled) > np.log(len(by_bin) / _FALSE_ALARMS)
        noise = 1.5 * np.sqrt(observed * (1 - observed) / rows) + 3 * (effort.standard_error or 0)
        misses = is_clear * (np.abs(observed - modelled) - noise)
        if misses[value := _last_of_largest(misses)] <= MISS or not modelled.any():
            return None
        return (
            f"The model misses its training rows on {self._names} in a narrow range: {self._words(value, cells)} is "
            f"{modelled[value]:.3f} in the model and {observed[value]:.3f} in {round(rows):,} rows."
        )

    def _cut_cell(self, event: LineEvent, sizes: Ints) -> str | None:
        """No count sees inside a cell. A part may differ from it as its neighbours do, unless its rows all agree."""
        table, places = self._table, np.arange(len(sizes))
        shares = 1e-9 * (event.weights > 0) if event.by_density else event.weights
        is_usual = (sizes > 0) & ~event.variable.is_spike & (places < event.variable.grid.size) & (not event.is_soft)
        at_stake = is_usual * sizes * np.minimum(shares, 1 - shares) / max(sizes @ shares, 1e-300)
        for cell in np.flatnonzero(at_stake > 2 * MISS).tolist():
            for near in np.flatnonzero(is_usual & (np.abs(places - cell) <= 2) & (places != cell)).tolist():
                own, other, pooled = map(self._rates, (table[cell], table[near], table[cell] + table[near]))
                evidence = _evidence(own, sizes[cell], pooled) + _evidence(other, sizes[near], pooled)
                slopes = np.minimum(np.abs(own - other) / abs(near - cell), 2 * np.minimum(own, 1 - own))
                doubts = at_stake[cell] * slopes * (evidence > np.log(table.size / _FALSE_ALARMS))
                if doubts[value := _last_of_largest(doubts)] > 2 * MISS:
                    return (
                        f"The model is too coarse for this condition, and may miss its training rows on {self._names}: "
                        f"{self._words(value, places == cell)} is {self._modelled(places == cell, Effort())[value]:.3f}"
                        f" in the model for every part of that range, but the rows change fast there: {own[value]:.3f} "
                        f"in its {round(sizes[cell]):,} rows, and {other[value]:.3f} in {round(sizes[near]):,} nearby."
                    )
        return None

    @property
    def _table(self) -> Ints:
        return self.counts.table(self.given, self.variable)

    @property
    def _names(self) -> str:
        return f"{self.schema[self.variable].name!r} and {self.schema[self.given].name!r}"

    def _rates(self, by_bin: Floats | Ints) -> Floats:
        by_value = by_bin.cumsum() if accumulates(self.schema[self.variable], len(by_bin)) else by_bin
        return np.asarray(by_value / max(by_bin.sum().item(), 1e-300)).clip(0, 1)

    def _modelled(self, cells: Bools, effort: Effort) -> Floats:
        """Zeros if the model rules out the cells."""
        posterior = self.inference.posterior(self.variable, {self.given: cells.astype(float)}, effort)
        return self._rates(self.counts.binnings[self.variable].totals(posterior))

    def _words(self, value: int, cells: Bools) -> str:
        bins = Rate(self.variable, value, self.given, 0).value_bins(self.schema, self.counts)
        asked = condition(self.schema[self.variable], bins[self.counts.binnings[self.variable].of_cell])
        return f"P({label(asked, 80)} | {label(condition(self.schema[self.given], cells), 80)})"


def _by_cell(schema: Schema, coarse: PairCounts) -> tuple[Binning, ...]:
    return tuple(
        Binning(np.arange(v.size, dtype=np.int32)) if is_ordered(v) and own.size < v.size <= MAX_LEVELS else own
        for v, own in zip(schema, coarse.binnings, strict=True)
    )


def _evidence(observed: Floats, rows: float, expected: Floats) -> Floats:
    """The log-likelihood ratio against the expected rates. Chance passes x with a probability under exp(-x)."""
    own, other = (np.array([rates, 1 - rates]).clip(min=1e-300) for rates in (observed, expected))
    return np.asarray(rows * (own * np.log(own / other)).sum(axis=0))


def _last_of_largest(scores: Floats) -> int:
    """So that an example speaks of True rather than of False."""
    return len(scores) - 1 - int(scores.round(6)[::-1].argmax())
