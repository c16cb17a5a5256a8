"""What goes with the target. Every modelled figure is the whole model's answer, whatever its kind."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.columns.binning import Binning, levels
from pgm_dask.core.arrays import Bools, Floats, Ints, normalised
from pgm_dask.report import groups
from pgm_dask.report.outcome import Outcome
from pgm_dask.report.part import information
from pgm_dask.report.wording import bin_name, short_condition

_MOST_CHARTS = 6
_BINS = 8  # of a chart
_CANDIDATES = 24  # the strongest variables, among which charts and rules choose
_DRAWN_ROWS, _DRAWN_VALUES = 20_000, 2**23  # the second bounds the first on wide tables
_MOST_NULLS = 0.2  # of a variable in a rule; with more, few rows could be seen to follow the rule


class Study:
    def __init__(self, model: JointModel, target: int) -> None:
        self._model, self._schema, self._target = model, model._schema, target
        self.outcome, self.effort = Outcome(self._schema[target]), Effort()
        self._binnings = [levels(variable, _BINS) for variable in self._schema]
        self._drawn = model._inference.draw(min(_DRAWN_ROWS, _DRAWN_VALUES // len(self._schema)), {}, self.effort)
        self.overall = self._outcome_given({})

    @cached_property
    def strengths(self) -> dict[int, float]:
        """Each other variable's mutual information with the target, strongest first."""
        nats = {v: self._information(v, self._target) for v in range(len(self._schema)) if v != self._target}
        return dict(sorted(nats.items(), key=lambda item: -item[1]))

    def section(self) -> dict[str, Any]:
        charts: list[dict[str, Any]] = [self._chart(v) | {"alike": alike} for v, alike in self._ideas().items()]
        found = self._groups()
        return {
            "outcome": self.outcome,
            "overall": self.overall,
            "effects": charts,
            "effects_scale": self._scale([row for chart in charts for row in chart["rows"]]),
            "groups": found,
            "groups_scale": self._scale(found),
            "standard_error": self.effort.standard_error,
        }

    def _ideas(self) -> dict[int, list[int]]:
        """The strongest variables that differ, each with the weaker ones that say much the same."""
        ideas: dict[int, list[int]] = {}
        for v in self._candidates:
            # If half of either's entropy is shared, one is near to being the other in other units or coarser.
            shared = {u: self._information(u, v) / min(self._information(u, u), self._information(v, v)) for u in ideas}
            repeats = [
                u for u in ideas if shared[u] > 0.5 or self._added(v, u) < self._information(v, self._target) / 4
            ]
            if repeats:
                ideas[max(repeats, key=shared.__getitem__)].append(v)
            elif len(ideas) < _MOST_CHARTS:
                ideas[v] = []
        return ideas

    @cached_property
    def _candidates(self) -> list[int]:
        noise = 10 / self._drawn.shape[1]  # beyond what `_information` takes off
        return [v for v, nats in self.strengths.items() if nats > noise and self._information(v, v)][:_CANDIDATES]

    def _chart(self, v: int) -> dict[str, Any]:
        variable, binning = self._schema[v], self._binnings[v]
        counts = binning.totals(variable.counts) * (self._schema.rows - variable.nulls) / (variable.counts.sum() or 1)
        rows: list[dict[str, Any]] = [
            {
                "label": bin_name(variable, binning.of_cell == state),
                "modelled": self._outcome_given({v: binning.of_cell == state}),
                "rows": round(counts[state]),
            }
            for state in range(binning.size)
        ]
        rows = [row for row in rows if not math.isnan(row["modelled"])]
        if variable.kind == "categorical" and not getattr(variable.dtype, "ordered", False):
            rows.sort(key=lambda row: row["modelled"])
        return {"index": v, "rows": rows}

    def _groups(self) -> list[dict[str, Any]]:
        schema, outcomes = self._schema, self.outcome.by_cell[self._drawn[self._target]]
        usable = [v for v in self._candidates if schema[v].nulls <= _MOST_NULLS * schema.rows]
        binnings, known = {v: levels(schema[v], 4 * _BINS) for v in usable}, ~np.isnan(outcomes)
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
        return low - margin, high + margin

    def _codes(self, v: int) -> Ints:
        return np.asarray(self._binnings[v].of_cell[self._drawn[v]])

    def _information(self, a: int, b: int) -> float:
        return _information(self._codes(a), self._codes(b))

    def _added(self, v: int, known: int) -> float:
        """What `v` tells of the target beyond `known`."""
        both = self._codes(known) * self._binnings[v].size + self._codes(v)
        return _information(both, self._codes(self._target)) - self._information(known, self._target)


def _information(a: Ints, b: Ints) -> float:
    """Mutual information in a sample, less what chance alone gives (Miller and Madow)."""
    width = int(b.max()) + 1
    counts: Floats = np.bincount(a * width + b, None, (int(a.max()) + 1) * width).reshape(-1, width).astype(float)
    counts = counts[counts.any(axis=1)]
    freedom = np.count_nonzero(counts) - len(counts) - np.count_nonzero(counts.any(axis=0)) + 1
    return max(information(counts.sum(axis=1), normalised(counts)) - max(int(freedom), 0) / (2 * len(a)), 0.0)
