"""What goes with the target. Every modelled figure is the whole model's answer, whatever its kind."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.rates import MISS
from pgm_dask.columns.binning import Binning, levels
from pgm_dask.core.arrays import Bools, Floats, Ints, normalised
from pgm_dask.report import groups
from pgm_dask.report.observed import chart_bins, groups_of, observed_outcomes, pair_table
from pgm_dask.report.outcome import Outcome
from pgm_dask.report.part import information
from pgm_dask.report.wording import bin_name, short_condition

_MOST_CHARTS = 6
_RULE_BINS = 32  # so that a rule can set apart 3% of the rows
_CANDIDATES = 24  # the strongest variables, among which charts and rules choose
_DRAWN_ROWS, _DRAWN_VALUES = 20_000, 2**23  # the second bounds the first on wide tables
_LEAST_STRENGTH = 8  # nats over all rows; chance seldom gives as much, on a few bins
_OVERLAP = 0.25  # of the lesser entropy, shared by two numbers that correlate at about 0.8
_MOST_NULLS = 0.2  # of a variable in a rule; with more, few rows could be seen to follow the rule


class Study:
    def __init__(self, model: JointModel, target: int) -> None:
        self._model, self._schema, self._target = model, model._schema, target
        self._pairs, self.effort, self.outcome = model._training.pairs, Effort(), Outcome.in_model(model, target)
        self._binnings = [chart_bins(self._schema, self._pairs, v) for v in range(len(self._schema))]
        self._drawn = model._inference.draw(min(_DRAWN_ROWS, _DRAWN_VALUES // len(self._schema)), {}, self.effort)
        self.overall = self._outcome_given({})

    @cached_property
    def strengths(self) -> dict[int, float]:
        """Each other variable's mutual information with the target, strongest first; in the rows if counted."""
        pairs, target, nats = self._pairs, self._target, {}
        for v in range(len(self._schema)):
            if pairs and v in pairs.partners[target]:
                table = pair_table(pairs, v, target, groups_of(pairs, v, self._binnings[v]))
                columns = groups_of(pairs, target, self._binnings[target])
                nats[v] = _information(table @ np.eye(columns.max() + 1)[columns], pairs.rows)
            elif v != target:
                nats[v] = self._information(v, target)
        return dict(sorted(nats.items(), key=lambda item: -item[1]))

    def section(self) -> dict[str, Any]:
        ideas = self._ideas()
        repeats = [v for v in self._candidates if v not in ideas][: _MOST_CHARTS - len(ideas)]
        charts: list[dict[str, Any]] = [self._chart(v) | {"alike": ideas.get(v)} for v in [*ideas, *repeats]]
        found = self._groups()
        return {
            "outcome": self.outcome,
            "overall": self.overall,
            "has_observed": any("observed" in row for chart in charts for row in chart["rows"]),
            "effects": charts[: len(ideas)],
            "repeats": charts[len(ideas) :],
            "effects_scale": self._scale([row for chart in charts for row in chart["rows"]]),
            "groups": found,
            "groups_scale": self._scale(found),
            "standard_error": self.effort.standard_error,
        }

    def _ideas(self) -> dict[int, list[int]]:
        """The strongest variables that differ, each with the weaker ones that say much the same."""
        ideas: dict[int, list[int]] = {}
        for v in self._candidates:
            shared = {u: self._information(u, v) / min(self._information(u, u), self._information(v, v)) for u in ideas}
            unmodelled = self.strengths[v] - self._information(v, self._target)
            repeats = [
                u for u in ideas if shared[u] > _OVERLAP or self._added(v, u) + unmodelled < self.strengths[v] / 4
            ]
            if repeats:
                ideas[max(repeats, key=shared.__getitem__)].append(v)
            elif len(ideas) < _MOST_CHARTS:
                ideas[v] = []
        return ideas

    @cached_property
    def _candidates(self) -> list[int]:
        rows = min(self._drawn.shape[1], self._pairs.rows) if self._pairs else self._drawn.shape[1]
        strong = (v for v, nats in self.strengths.items() if nats > _LEAST_STRENGTH / rows and self._information(v, v))
        return list(islice(strong, _CANDIDATES))

    def _chart(self, v: int) -> dict[str, Any]:
        variable, binning = self._schema[v], self._binnings[v]
        counts = binning.totals(variable.counts) * (self._schema.rows - variable.nulls) / (variable.counts.sum() or 1)
        rows: list[dict[str, Any]] = [
            {
                "label": bin_name(variable, binning.of_cell == state),
                "modelled": self._outcome_given({v: binning.of_cell == state}),
                "is_pooled": np.count_nonzero(binning.of_cell == state) > 1,
                "rows": round(counts[state]),
            }
            for state in range(binning.size)
        ]
        if (pairs := self._pairs) and v in pairs.partners[self._target]:
            found = observed_outcomes(self._schema, pairs, v, groups_of(pairs, v, binning), self._target, self.outcome)
            rows = [row | own for row, own in zip(rows, found, strict=True)]
        rows = [row | {"is_off": self._is_off(row)} for row in rows if not math.isnan(row["modelled"])]
        if variable.kind == "categorical" and not getattr(variable.dtype, "ordered", False):
            rows.sort(key=lambda row: (row["is_pooled"], row.get("observed", row["modelled"])))
        return {"index": v, "rows": rows}

    def _is_off(self, row: Mapping[str, Any]) -> bool:
        """Beyond chance, and by enough to matter: for a rare outcome, a few points do."""
        if "observed" not in row or row["low"] <= row["modelled"] <= row["high"]:
            return False
        least = self.outcome.spread / 10 if self.outcome.cell is None else min(MISS, self.overall / 3)
        return bool(abs(row["modelled"] - row["observed"]) > least)

    def _groups(self) -> list[dict[str, Any]]:
        schema, outcomes = self._schema, self.outcome.by_cell[self._drawn[self._target]]
        usable = [v for v in self._candidates if schema[v].nulls <= _MOST_NULLS * schema.rows]
        binnings, known = {v: levels(schema[v], _RULE_BINS) for v in usable}, ~np.isnan(outcomes)
        codes = {v: binnings[v].of_cell[self._drawn[v, known]] for v in usable}
        found = [self._group(rule, binnings) for rule in groups.rules(schema, binnings, codes, outcomes[known]) if rule]
        return sorted((group for group in found if not math.isnan(group["modelled"])), key=lambda g: -g["modelled"])

    def _group(self, rule: groups.Rule, binnings: Mapping[int, Binning]) -> dict[str, Any]:
        allowed = {v: bins[binnings[v].of_cell] for v, bins in rule.items()}
        share = math.exp(self._model._inference.log_mass({v: 1.0 * cells for v, cells in allowed.items()}, self.effort))
        return {
            "rule": [short_condition(self._schema[v], cells) for v, cells in allowed.items()],
            "modelled": self._outcome_given(allowed),
            "share": min(share, 1.0),
            "rows": round(share * (self._schema.rows - max(self._schema[v].nulls for v in rule))),
        }

    def _outcome_given(self, allowed: Mapping[int, Bools]) -> float:
        evidence = {v: 1.0 * cells for v, cells in allowed.items()}
        cells = self._model._inference.posterior(self._target, evidence, self.effort)
        return float(self.outcome.of(cells[None])[0]) if cells.any() else math.nan

    def _scale(self, rows: list[dict[str, Any]]) -> tuple[float, float]:
        """One for all charts, so that they compare. A share's starts at 0."""
        values = [self.overall, *(row[key] for row in rows for key in ("modelled", "observed") if key in row)]
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        if self.outcome.cell is not None:
            return 0.0, min(math.ceil(21 * high) / 20 if high > 0.1 else math.ceil(105 * high) / 100, 1.0) or 1.0
        margin = (high - low) / 10 or 1.0
        return (max(low - margin, 0.0) if 0 <= low < high else low - margin), high + margin

    def _codes(self, v: int) -> Ints:
        return np.asarray(self._binnings[v].of_cell[self._drawn[v]])

    def _information(self, a: int, b: int) -> float:
        return _information(_table(self._codes(a), self._codes(b)))

    def _added(self, v: int, known: int) -> float:
        """What `v` tells of the target beyond `known`."""
        both = self._codes(known) * self._binnings[v].size + self._codes(v)
        return _information(_table(both, self._codes(self._target))) - self._information(known, self._target)


def _table(a: Ints, b: Ints) -> Floats:
    width = int(b.max()) + 1
    return np.bincount(a * width + b, None, (int(a.max()) + 1) * width).reshape(-1, width).astype(float)


def _information(counts: Floats, of: int | None = None) -> float:
    """Mutual information in a sample, less what chance alone gives (Miller and Madow).

    If the table holds only some `of` all rows, the others count as telling nothing.
    """
    if not (rows := counts.sum()):
        return 0.0
    counts = counts[counts.any(axis=1)]
    freedom = np.count_nonzero(counts) - len(counts) - np.count_nonzero(counts.any(axis=0)) + 1
    nats = information(counts.sum(axis=1), normalised(counts)) - max(int(freedom), 0) / (2 * rows)
    return max(float(nats * rows / (of or rows)), 0.0)
