"""What the training rows say of a question on the page: their own figures, and where the model misses them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.columns.events import Event
from pgm_dask.core.words import counted, label, listed, percent
from pgm_dask.report.charts import MOST_LABELS, packed
from pgm_dask.report.misfits import worded
from pgm_dask.report.observed import observed_outcomes, pair_table
from pgm_dask.report.outcome import Outcome

_MOST_TRIED = 2  # misfits, for an example; each takes a question
_MOST_NAMED = 5


class BesideRows:
    def __init__(self, model: JointModel) -> None:
        self._model, self._schema, self._pairs = model, model._schema, model._training.pairs
        self._outcomes = [Outcome(variable) for variable in self._schema]
        self._examples: dict[int, str] = {}  # by rank among the misfits

    def observed(self, given: int, event: Event) -> dict[int, dict[str, Any]]:
        """By variable, its shares or mean in the rows that meet one condition. Empty if that cuts a counted bin."""
        schema, pairs = self._schema, self._pairs
        if pairs is None or event.is_soft:
            return {}
        inside, rows = (pairs.binnings[given].totals(schema[given].counts * own) for own in (event.weights, 1.0))
        groups, found = (inside > rows / 2).astype(int), {}
        if not groups.any() or not np.allclose(inside, rows * groups, atol=0.01):
            return {}
        for v in pairs.partners[given]:
            own: dict[str, Any] = {}
            counts = pair_table(pairs, given, v, groups)[1]
            if pairs.binnings[v].is_identity and len(counts) <= MOST_LABELS and counts.any():
                own = {"observed": packed(counts / counts.sum()), "rows": round(counts.sum())}
            if (outcome := self._outcomes[v]).cell is None:
                mean = observed_outcomes(schema, pairs, given, groups, v, outcome)[1]
                own |= {"observed_mean": outcome.word(mean["observed"]), "rows": mean["rows"]} if mean["rows"] else {}
            found[v] = own
        return found

    def misfits(self, given: Collection[int], target: int | None) -> tuple[list[int], list[str]]:
        """The variables on which the model is known to miss, with one of those given; and a warning, if any."""
        ranks = self._model._checker.misfits_with(given)
        first = sorted(ranks, key=lambda v: (v != target, ranks[v]))
        for tried, v in enumerate(first[:_MOST_TRIED]):
            if example := self._example(ranks[v]):
                names = listed([label(self._schema[v].name, 40) for v in first[tried:]], _MOST_NAMED)
                return first[tried:], [f"With this evidence the model is known to miss its rows on {names}. {example}"]
        return [], []

    def _example(self, rank: int) -> str:
        """Empty if the model's own answer does not bear the misfit out."""
        if rank not in self._examples:
            self._examples[rank] = "".join(
                f"Of {counted(line['rows'], 'row')} with {line['where']}, {percent(line['observed'])} have "
                f"{line['value']}; the model says {percent(line['modelled'])}."
                for line in worded(self._schema, self._model._checker.known_misfits(1, Effort(), rank))
            )
        return self._examples[rank]
