"""What the training rows say of a question on the page: their own figures, and where the model misses them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.pair_counts import PairCounts
from pgm_dask.asking.rates import MISS
from pgm_dask.columns.binning import is_ordered
from pgm_dask.columns.events import Event
from pgm_dask.columns.variables import Labelled
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.words import counted, label, listed, percent
from pgm_dask.report.charts import MOST_LABELS, packed
from pgm_dask.report.misfits import often_null, worded
from pgm_dask.report.observed import observed_outcomes, pair_table
from pgm_dask.report.outcome import Outcome
from pgm_dask.report.wording import short_condition

_MOST_TRIED = 2  # misfits, for an example; each takes a question
_MOST_NAMED = 5
_NEAR = 0.25  # of the rows that meet a condition: so many may differ in a counted range that stands in for it
_FALSE_ALARMS = 0.001  # for each variable

Figures = dict[int, dict[str, Any]]  # by variable


class Comparison(NamedTuple):
    figures: Figures
    warnings: list[str]
    nearest: str | None = None  # the condition that the figures are of, if the one asked was not counted


class _Miss(NamedTuple):
    surprise: float
    cells: Bools
    rows: float
    observed: float
    modelled: float


class BesideRows:
    def __init__(self, model: JointModel, target: int | None) -> None:
        self._model, self._schema, self._pairs, self._target = model, model._schema, model._training.pairs, target
        self._outcomes = [Outcome(variable) for variable in self._schema]
        self._examples: dict[int, str] = {}  # by rank among the misfits

    def compare(self, events: Mapping[int, Event], posteriors: Sequence[Floats], standard_error: float) -> Comparison:
        """Only pairs were counted. So one condition may be checked itself, and the rest by their variables' misfits."""
        if (pairs := self._pairs) is None:
            return Comparison({}, [])
        if not events:
            return Comparison(self._overall(), [])
        given, event = next(iter(events.items()))
        if len(events) > 1 or event.is_soft:
            return self._known_misfits(events)
        groups, astray = self._groups(pairs, given, event)
        if astray > _NEAR:
            return self._known_misfits(events)
        tables = {v: own for v in pairs.partners[given] if (own := pair_table(pairs, given, v, groups)[1]).any()}
        found = {v: self._observed(pairs, given, groups, v, counts) for v, counts in tables.items()}
        if astray:
            doubts, warnings, _ = self._known_misfits(events)
            nearest = short_condition(self._schema[given], groups[pairs.binnings[given].of_cell] > 0)
            return Comparison({v: found.get(v, {}) | doubts.get(v, {}) for v in {*found, *doubts}}, warnings, nearest)
        least = MISS + 2 * standard_error
        misses = {v: miss for v, own in tables.items() if (miss := self._miss(pairs, v, own, posteriors[v], least))}
        found |= {v: found[v] | {"misfit": True} for v in misses}
        return Comparison(found, [self._warning(given, misses)] if misses else [])

    def _overall(self) -> Figures:
        found: Figures = {}
        for v, (variable, outcome) in enumerate(zip(self._schema, self._outcomes, strict=True)):
            found[v] = {"rows": self._schema.rows - variable.nulls}
            if outcome.cell is None:
                found[v]["observed_mean"] = outcome.word(outcome.observed)
            if variable.size <= MOST_LABELS and isinstance(variable, Labelled):
                found[v]["observed"] = packed(variable.marginal(False))
        return {v: own for v, own in found.items() if len(own) > 1}

    def _groups(self, pairs: PairCounts, given: int, event: Event) -> tuple[Ints, float]:
        """By counted bin, 1 if most of it meets the condition; and the share of its rows that this misplaces."""
        variable = self._schema[given]
        weights = np.where(variable.is_spike, event.weights.round(), event.weights)  # the rest there is smoothing
        inside, rows = (pairs.binnings[given].totals(variable.counts * own) for own in (weights, 1.0))
        groups = np.asarray(inside > rows / 2, int)
        if not groups.any():
            return groups, np.inf
        misplaced = float(np.abs(inside - rows * groups).sum())
        return groups, misplaced / float(inside.sum()) if misplaced > 0.01 else 0.0

    def _observed(self, pairs: PairCounts, given: int, groups: Ints, v: int, counts: Floats) -> dict[str, Any]:
        own: dict[str, Any] = {}
        if pairs.binnings[v].is_identity and len(counts) <= MOST_LABELS:
            own = {"observed": packed(counts / counts.sum()), "rows": round(counts.sum())}
        if (outcome := self._outcomes[v]).cell is None:
            mean = observed_outcomes(self._schema, pairs, given, groups, v, outcome)[1]
            own |= {"observed_mean": outcome.word(mean["observed"]), "rows": mean["rows"]} if mean["rows"] else {}
        return own

    def _miss(self, pairs: PairCounts, v: int, counts: Floats, cells: Floats, least: float) -> _Miss | None:
        """The worst rate, of a label or of all numbers up to a bin, that is off by much and beyond chance."""
        binning, rows = pairs.binnings[v], float(counts.sum())
        values = np.tri(binning.size)[:-1] if is_ordered(self._schema[v]) else np.eye(binning.size)
        if binning.size == 2:  # one rate mirrors the other
            values = np.eye(2)[1:]
        observed, modelled = ((values @ own).clip(0, 1) for own in (counts / rows, binning.totals(cells)))
        surprise = rows * (rel_entr(observed, modelled) + rel_entr(1 - observed, 1 - modelled))
        gaps = np.abs(observed - modelled) * (surprise > np.log(binning.size / _FALSE_ALARMS))
        if gaps.max(initial=0) <= least:
            return None
        at = int(gaps.argmax())
        return _Miss(surprise[at], values[at, binning.of_cell] > 0, rows, observed[at], modelled[at])

    def _warning(self, given: int, misses: Mapping[int, _Miss]) -> str:
        first = sorted(misses, key=lambda v: (v != self._target, -misses[v].surprise))
        miss, gapped = misses[first[0]], " or ".join(often_null(self._schema, [first[0], given]))
        return (
            f"With this evidence the model misses its rows on {self._names(first)}. "
            f"Of {counted(round(miss.rows), 'such row')}, {percent(miss.observed)} have "
            f"{short_condition(self._schema[first[0]], miss.cells)}; the model says {percent(miss.modelled)}."
        ) + f" It also speaks for the many rows that lack {gapped}." * bool(gapped)

    def _known_misfits(self, given: Collection[int]) -> Comparison:
        ranks = self._model._checker.misfits_with(given)
        first = sorted(ranks, key=lambda v: (v != self._target, ranks[v]))
        for tried, v in enumerate(first[:_MOST_TRIED]):
            if example := self._example(ranks[v]):
                warning = (
                    f"Take care with {self._names(first[tried:])}: the model misses its rows on a related question."
                )
                return Comparison({v: {"doubt": True} for v in first[tried:]}, [f"{warning} {example}"])
        return Comparison({}, [])

    def _names(self, variables: Sequence[int]) -> str:
        return listed([label(self._schema[v].name, 40) for v in variables], _MOST_NAMED)

    def _example(self, rank: int) -> str:
        """Empty if the model's own answer does not bear the misfit out."""
        if rank not in self._examples:
            self._examples[rank] = "".join(
                f"Of {counted(line['rows'], 'row')} with {line['where']}, {percent(line['observed'])} have "
                f"{line['value']}; the model says {percent(line['modelled'])}."
                for line in worded(self._schema, self._model._checker.known_misfits(1, Effort(), rank))
            )
        return self._examples[rank]
