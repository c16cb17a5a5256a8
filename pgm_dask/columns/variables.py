"""A column as every model sees it: a finite row of cells, each a label or a stretch of a line.

Models give probabilities to cells only. What happens inside a cell is the variable's own, and is the same in every
model of one table, so their likelihoods compare.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from pgm_dask.columns.axis import SECONDS_PER_DAY, Axis
from pgm_dask.columns.grid import TAIL_POWER, Grid
from pgm_dask.core.arrays import Floats, Ints, normalised
from pgm_dask.core.model_file import stored

Kind = Literal["categorical", "integer", "continuous"]

FEW_VALUES = 32  # an integer column with at most this many has no others
PSEUDO_COUNT = 0.5
NEGATIVE_PSEUDO_COUNT = 1e-9  # for negative values in a column that had none


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Variable:
    """A modelled column. `name`, `kind` and `nulls` are public; the other attributes may change.

    >>> pgm.learn_bn(penguins).variables["year"].kind
    'integer'
    """

    name: str
    kind: Kind
    dtype: pa.DataType  # as stored
    pandas_type: str | None  # where it differs from the default for `dtype`
    null_is_state: bool  # if so the last cell is None
    counts: Ints  # training rows in each cell
    nulls: int  # training rows where the column was not observed

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, kind={self.kind!r})"

    @property
    def size(self) -> int:
        """The number of cells; also the code of a value that is not observed."""
        return len(self.counts)

    def pseudo_counts(self) -> Floats:
        return np.full(self.size, PSEUDO_COUNT)

    def marginal(self, smooth: bool) -> Floats:
        """The column's own distribution over its cells; with smoothing, none is zero."""
        return normalised(self.counts + smooth * self.pseudo_counts())

    def to_pandas(self, values: pa.Array) -> pd.Series:
        """Values in the type that the training data had in pandas."""
        if self.pandas_type:
            series = pd.Series(pd.arrays.ArrowExtensionArray(values), name=self.name)
            is_arrow = self.pandas_type.endswith("[pyarrow]")  # pandas cannot parse all of these names back
            return series if is_arrow else series.astype(self.pandas_type)
        return values.to_pandas().rename(self.name)


@stored("labelled_variable")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Labelled(Variable):
    """A cell for each value: categories, and integers with few values."""

    labels: pa.Array  # sorted, or in the declared order of an ordered dictionary

    @cached_property
    def values(self) -> list[Any]:
        """The Python value of each cell."""
        return list(self.labels.to_pylist()) + [None] * self.null_is_state

    @cached_property
    def cells_by_value(self) -> dict[Any, int]:
        return {value: cell for cell, value in enumerate(self.values)}

    def decode(self, cells: Ints) -> pa.Array:
        indices = pa.array(cells, pa.int32(), mask=cells >= len(self.labels))
        if pa.types.is_dictionary(self.dtype):
            return pa.DictionaryArray.from_arrays(indices, self.labels, ordered=self.dtype.ordered)
        return self.labels.take(indices)


@stored("gridded_variable")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gridded(Variable):
    """Cells that cut a line: continuous columns, and integers with many values."""

    axis: Axis
    grid: Grid

    @property
    def step(self) -> int:
        """The distance between neighbouring integers or dates, which each own the stretch around them; else 0."""
        return SECONDS_PER_DAY if pa.types.is_date(self.axis.dtype) else int(self.grid.whole)

    def pseudo_counts(self) -> Floats:
        pseudo_counts = super().pseudo_counts()
        if self.grid.never_negative:
            # Spread evenly from zero to the least value, even half a row would drag a mean near 1e12 far down.
            edges = self.grid.edges[1 : np.argmax(self.counts[1:] > 0) + 2]
            below = (1 + (edges[-1] - edges) / self.grid.tail_scale) ** -TAIL_POWER
            pseudo_counts[1 : len(edges)] *= np.diff(below) / np.diff(below).sum()
            pseudo_counts[0] = NEGATIVE_PSEUDO_COUNT * below[0]
        return pseudo_counts
