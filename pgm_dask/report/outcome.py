"""A target as one number: the probability of its rarest label, or its mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.asking.model import Model
from pgm_dask.columns import summaries
from pgm_dask.columns.binning import Binning
from pgm_dask.columns.events import whole
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core.arrays import Floats
from pgm_dask.core.words import label, percent
from pgm_dask.report.wording import statistics


@dataclass(frozen=True)
class Outcome:
    """Its values are shares, or positions on the variable's axis."""

    variable: Variable
    counted: Binning | None = None  # if given, a label that was counted alone is preferred

    @classmethod
    def in_model(cls, model: Model, target: int) -> "Outcome":
        pairs = model._training.pairs
        return cls(model._schema[target], pairs.binnings[target] if pairs else None)

    @cached_property
    def cell(self) -> int | None:
        """Of the label whose probability it is."""
        variable = self.variable
        if not isinstance(variable, Labelled) or (variable.kind != "categorical" and len(variable.labels) > 2):
            return None
        shares = variable.marginal(False)[: len(variable.labels)]
        held = np.flatnonzero(shares)[::-1]  # of equals the last: True, 1, "Yes"
        if self.counted and (is_alone := np.bincount(self.counted.of_cell)[self.counted.of_cell[held]] == 1).any():
            held = held[is_alone]
        return int(held[np.argmin(shares[held])])

    @property
    def name(self) -> str:
        if self.cell is None:
            return f"mean of {label(self.variable.name)}"
        assert isinstance(self.variable, Labelled)
        return f"P({label(self.variable.name)} = {label(self.variable.values[self.cell])})"

    @cached_property
    def by_cell(self) -> Floats:
        """NaN for None, which a mean leaves out."""
        if self.cell is not None:
            return np.asarray(np.arange(self.variable.size) == self.cell, float)
        values = np.full(self.variable.size, np.nan)
        values[: len(self.variable.means)] = self.variable.centres()
        return values

    def of(self, cells: Floats) -> Floats:
        """For each row of (rows, cells) probabilities; NaN where there is no number."""
        return summaries.mean_positions(whole(self.variable), cells) if self.cell is None else cells[:, self.cell]

    @cached_property
    def observed(self) -> float:
        """In all training rows that have a value."""
        return float(self.of(self.variable.marginal(False)[None])[0])

    def word(self, value: float) -> str:
        return self.words(np.array([value]))[0]

    def interval(self, low: float, high: float) -> str:
        return f"{self.word(low)} to {self.word(high)}" if high - low < np.inf else "too few rows"

    def words(self, values: Floats) -> list[str]:
        if self.cell is not None:
            return ["" if np.isnan(share) else percent(share) for share in values]
        if isinstance(self.variable, Gridded):
            values = np.array(self.variable.axis.statistics(values).to_pylist())
        if self._decimals is None:
            return statistics(self.variable, values.tolist())
        return ["" if np.isnan(mean) else f"{mean:z,.{self._decimals}f}" for mean in values.astype(float)]

    @cached_property
    def spread(self) -> float:
        """The standard deviation of a number."""
        return float(summaries.deviations(whole(self.variable), self.variable.marginal(True)[None])[0])

    @cached_property
    def _decimals(self) -> int | None:
        """The same for all means, and enough for a hundredth of the spread. None for times and extreme scales."""
        variable, spread = self.variable, self.spread
        is_plain = 1e-4 < spread < 1e12 and not (isinstance(variable, Gridded) and variable.axis.is_time)
        return max(2 - int(np.floor(np.log10(spread))), 0) if is_plain else None
