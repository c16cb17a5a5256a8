"""Distributions as the few numbers that the page's script draws."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_dask.columns import summaries
from pgm_dask.columns.events import LineEvent, whole
from pgm_dask.columns.variables import Labelled, Variable
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.words import counted, figure, label, percent
from pgm_dask.drawing.bars import Bins, label_names, label_shares, shown_labels

SCALE = 10_000  # shares travel as whole numbers, which keeps the file small
_MOST_BINS = 40
_MOST_LABELS = 16
_MOST_LEAF_LABELS = 9


def packed(shares: Floats) -> Any:
    return np.rint(shares * SCALE).astype(int).tolist()


def largest(weights: Floats, most: int) -> Ints:
    """Their indices, in their own order."""
    return np.sort(np.argsort(-weights, kind="stable")[:most])


@dataclass(frozen=True)
class Chart:
    """One variable's bars. A number has the same bins in every chart of a report, so that they compare."""

    variable: Variable
    bins: Bins | None

    @classmethod
    def of(cls, variable: Variable) -> "Chart":
        event = whole(variable)
        if not isinstance(event, LineEvent):
            return cls(variable, None)
        return cls(variable, Bins.covering(event, variable.marginal(False), _MOST_BINS))

    def frame(self) -> dict[str, Any]:
        """Where the bars stand."""
        if self.bins is None:
            return {"upright": self.variable.kind != "categorical"}
        bins, edges = self.bins, self.bins.edges
        middles = bins.scaled((edges[:-1] + edges[1:]) / 2)
        firsts = [
            label(np.round(x, 12)) if x.dtype.kind == "f" else str(x)[:19]
            for x in bins.scaled(edges + bins.event.variable.step / 2)
        ]
        spans = [f"{low} to under {high}" for low, high in pairwise(firsts)]
        if len(spans) > 1:
            spans[0], spans[-1] = f"under {firsts[1]}", f"{firsts[-2]} or more"
        places = middles.tolist() if middles.dtype.kind == "f" else middles.astype(str).tolist()
        return {"upright": True, "places": places, "labels": spans, "unit": bins.unit}

    def own(self) -> dict[str, Any]:
        """The training rows."""
        cells = self.variable.marginal(False)
        if isinstance(self.variable, Labelled):
            shown = shown_labels(self.variable, cells, _MOST_LABELS)
            return {"labels": label_names(self.variable, shown), "shares": packed(label_shares(cells, shown))}
        return {"shares": packed(self.binned(cells))}

    def contrasts(self, leaves: Floats, overall: Floats) -> list[dict[str, Any]]:
        """(leaves, cells) distributions against the whole. Whatever `frame` and `own` already hold is left out."""
        variable = self.variable
        if not isinstance(variable, Labelled):
            return [{"shares": shares} for shares in packed(self.binned(leaves))]
        if variable.kind != "categorical" or variable.size <= _MOST_LEAF_LABELS:
            return [{"shares": shares} for shares in packed(leaves)]
        return [
            {
                "labels": label_names(variable, shown := shown_labels(variable, cells, _MOST_LEAF_LABELS)),
                "shares": packed(label_shares(cells, shown)),
                "overall": packed(label_shares(overall, shown)),
            }
            for cells in leaves
        ]

    def binned(self, cells: Floats) -> Floats:
        """The outer bars take in the tails, so a leaf of extreme values still shows."""
        assert self.bins is not None
        shares = self.bins.shares(cells)
        shares[..., 1] += shares[..., 0]
        shares[..., -2] += shares[..., -1]
        return shares[..., 1:-1]

    def summary(self) -> str:
        variable, cells = self.variable, self.variable.marginal(False)
        if isinstance(variable, Labelled) and (variable.kind == "categorical" or variable.size <= 2):
            commonest = label(variable.values[int(cells.argmax())], 30)
            return f"{counted(variable.size, 'value')}; {percent(cells.max())} {commonest}"
        found = summaries.quantiles(whole(variable), np.tile(cells, (3, 1)), np.array([0.05, 0.5, 0.95]))
        low, median, high = map(figure, found.to_pylist())
        return f"median {median}; 90% from {low} to {high}" + f"; {percent(cells[-1])} None" * variable.null_is_state
