"""The answer to a question about one variable."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_dask.columns import summaries
from pgm_dask.columns.axis import python_values
from pgm_dask.columns.conditions import COLLECTIONS, event_of
from pgm_dask.columns.events import Event, both
from pgm_dask.columns.ranges import between
from pgm_dask.columns.variables import Gridded, Labelled
from pgm_dask.core.arrays import Floats
from pgm_dask.core.errors import QueryError
from pgm_dask.core.words import text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 8  # labels in a repr


class Distribution:
    """One variable's posterior, in the column's own values and units.

    Where None is one of a number's states, `mean`, `std`, `cdf` and `quantile` describe the rows that have a number.

    >>> mass = pgm.learn_bn(penguins).posterior("body_mass_g", given={"species": "Gentoo"})
    >>> 4800 < mass.mean() < 5300
    True
    """

    def __init__(self, event: Event, cells: Floats) -> None:
        self._event = event  # the values that the evidence allows
        self._variable = event.variable
        self._cells = cells

    def __repr__(self) -> str:
        name = self._variable.name
        if isinstance(self._variable, Gridded):
            return f"Distribution({name!r}, mean={_short(self.mean())}, std={_short(self.std())})"
        likeliest = sorted(self.probabilities.items(), key=lambda item: -item[1])
        shown = [f"{value!r}: {p:.4g}" for value, p in likeliest[:_SHOWN]] + ["..."] * (len(likeliest) > _SHOWN)
        return f"Distribution({name!r}, {{{', '.join(shown)}}})"

    def _repr_html_(self) -> str:
        from pgm_dask.drawing.markup import distribution_html

        return distribution_html(repr(self), self._event, self._cells)

    @property
    def probabilities(self) -> dict[Any, float]:
        """The probability of each value of a category, or of an integer with few values.

        >>> list(pgm.learn_bn(penguins).posterior("sex").probabilities)
        ['female', 'male']
        """
        if not isinstance(self._variable, Labelled):
            raise QueryError(f"{self._variable.name!r} has too many values to list. Use mean, std, cdf or quantile.")
        return dict(zip(self._variable.values, self._cells.tolist(), strict=True))

    def mode(self) -> Any:
        """The likeliest value.

        >>> pgm.learn_bn(penguins).posterior("species").mode()
        'Adelie'
        """
        return python_values(self._event.modes(summaries.likeliest_cells(self._event, self._cells[None])))[0]

    def mean(self) -> Any:
        """A float, or a time in the column's type.

        >>> round(pgm.learn_bn(penguins).posterior("year").mean())
        2008
        """
        summaries.require_numbers(self._event, "mean")
        return python_values(summaries.means(self._event, self._cells[None]))[0]

    def std(self) -> Any:
        """The standard deviation: a float, or a `pandas.Timedelta` for a time.

        >>> round(pgm.learn_bn(penguins).posterior("year").std(), 1)
        0.8
        """
        summaries.require_numbers(self._event, "standard deviation")
        deviation = float(summaries.deviations(self._event, self._cells[None])[0])
        if np.isnan(deviation):
            return None
        if isinstance(self._variable, Gridded) and self._variable.axis.is_time:
            # Nanoseconds reach only 292 years.
            return pd.Timedelta(seconds=deviation) if deviation < 1e9 else pd.Timedelta(round(deviation), "s")
        return deviation

    def cdf(self, x: Any) -> Any:
        """P(value <= x); an array for several.

        >>> pgm.learn_bn(penguins).posterior("year").cdf(2009)
        1.0
        """
        summaries.require_numbers(self._event, "cdf")
        if isinstance(x, COLLECTIONS):
            return np.array([self.cdf(one) for one in x])
        numbers = self._mass_up_to(None)
        return min(self._mass_up_to(x) / numbers, 1.0) if numbers else None

    def quantile(self, q: Any) -> Any:
        """The least value whose `cdf` reaches q; an array for several.

        >>> pgm.learn_bn(penguins).posterior("year").quantile(0.5)
        2008
        """
        summaries.require_numbers(self._event, "quantiles")
        shares = np.atleast_1d(q)
        if shares.dtype.kind not in "iuf" or shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
            raise QueryError(f"q must be a share from 0 to 1, or a list of them, not {q!r}.")
        found = summaries.quantiles(self._event, np.tile(self._cells, (len(shares), 1)), shares.astype(float))
        return found.to_pandas().to_numpy() if np.ndim(q) else python_values(found)[0]

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draws bars or a density on matplotlib axes. To compare several, pass one `ax` and give each a `label`.

        >>> model = pgm.learn_bn(penguins)
        >>> ax = model.posterior("body_mass_g").plot(label="all")
        >>> ax = model.posterior("body_mass_g", given={"species": "Gentoo"}).plot(ax=ax, label="Gentoo")
        """
        from pgm_dask.drawing.figures import draw_distribution

        return draw_distribution(self._event, self._cells, ax, label)

    def _mass_up_to(self, x: Any) -> float:
        below, allowed = both(self._event, event_of(self._variable, between(None, x))).weights, self._event.weights
        return float(self._cells @ np.divide(below, allowed, out=np.zeros(len(below)), where=allowed > 0))


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else text(value)
