"""An event is the values of one variable that a question allows. Models see it as a weight for each cell."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core.arrays import Bools, Floats, Ints

# A position, then 0 if it is included, or the side (+1, -1) on which the span lies if not. Such pairs sort correctly.
End = tuple[float, int]
Span = tuple[End, End]
WHOLE_LINE: Span = ((-math.inf, 0), (math.inf, 0))


@dataclass(frozen=True, eq=False)
class LabelEvent:
    variable: Labelled
    allowed: Bools

    def __and__(self, other: Self) -> "LabelEvent":
        return LabelEvent(self.variable, self.allowed & other.allowed)

    @cached_property
    def weights(self) -> Floats:
        return self.allowed.astype(float)

    @property
    def peaks(self) -> Floats:
        return self.weights

    def as_evidence(self) -> Self:
        return self

    def modes(self, cells: Ints) -> pa.Array:
        return self.variable.decode(cells)

    def draw(self, cells: Ints, rng: np.random.Generator) -> pa.Array:
        return self.variable.decode(cells)


class Overlaps(NamedTuple):
    """The parts of cells that an event covers, from left to right."""

    cells: Ints
    lows: Floats
    highs: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class LineEvent:
    variable: Gridded
    spans: tuple[Span, ...]  # disjoint and in order; on a whole grid their ends are half-integers
    none: bool = False
    by_density: bool = False  # single values weigh their density rather than nothing

    def __and__(self, other: Self) -> "LineEvent":
        overlaps = ((max(a[0], b[0]), min(a[1], b[1])) for a in self.spans for b in other.spans)
        spans = tuple(span for span in overlaps if span[0] <= span[1])
        return LineEvent(self.variable, spans, self.none and other.none, self.by_density or other.by_density)

    def as_evidence(self) -> "LineEvent":
        """Single values have no mass, but can be given: they then stand for ever narrower ranges around them."""
        return self if self.weights.any() else LineEvent(self.variable, self.spans, by_density=True)

    @cached_property
    def pieces(self) -> Overlaps:
        grid = self.variable.grid
        parts = [self._pieces_of(span) for span in self.spans] or [(np.empty(0, int), np.empty(0), np.empty(0))]
        cells, lows, highs = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        if self.by_density:
            weights = np.exp(np.maximum(grid.log_density(cells, lows), -700))  # far out is unlikely, not impossible
        else:
            weights = grid.share(cells, lows, highs)
        kept = weights > 0
        return Overlaps(cells[kept], lows[kept], highs[kept], weights[kept])

    @cached_property
    def weights(self) -> Floats:
        weights = np.bincount(self.pieces.cells, self.pieces.weights, self.variable.size).astype(float)
        weights[-1] += self.none
        return weights

    @property
    def peaks(self) -> Floats:
        """The mass or density, given its cell, of each cell's likeliest allowed value."""
        return self._likeliest[1]

    def modes(self, cells: Ints) -> pa.Array:
        return self.variable.axis.values(self._likeliest[0][cells])

    def draw(self, cells: Ints, rng: np.random.Generator) -> pa.Array:
        """A value inside each of the cells."""
        pieces, grid = self.pieces, self.variable.grid
        on_line = np.flatnonzero(cells < grid.size)
        cells, positions = cells[on_line], np.full(len(cells), np.nan)
        bounds = np.searchsorted(pieces.cells, np.arange(grid.size + 1))
        chosen = bounds[cells]
        if (np.diff(bounds) > 1).any():
            before = np.append(0, np.cumsum(pieces.weights / self.weights[pieces.cells]))
            found = np.searchsorted(before, before[chosen] + rng.random(len(cells)), "right") - 1
            chosen = np.minimum(found, bounds[cells + 1] - 1)
        positions[on_line] = grid.quantile(cells, pieces.lows[chosen], pieces.highs[chosen], rng.random(len(cells)))
        return self.variable.axis.values(positions)

    def likeliest_integers(self, cell: int, most: int) -> tuple[Floats, Floats]:
        """The positions and log-masses of a cell's likeliest allowed values, best first, on a whole grid."""
        inside = self.pieces.cells == cell
        runs = []
        for low, high in zip(self.pieces.lows[inside], self.pieces.highs[inside], strict=True):
            gap = max(1.0, np.spacing(abs(high if cell == 0 else low)))  # past 2^53, floats skip integers
            steps = gap * np.arange(np.clip((high - low) / gap, 1, most))
            runs.append(high - 0.5 - steps if cell == 0 else low + 0.5 + steps)
        positions = np.concatenate(runs[::-1] if cell == 0 else runs)[:most]
        return positions, self.variable.grid.log_density(np.full(len(positions), cell), positions)

    @cached_property
    def _likeliest(self) -> tuple[Floats, Floats]:
        """For each cell a position and its mass or density: the middle of a piece, or in a tail its nearest end."""
        (cells, lows, highs, _), grid = self.pieces, self.variable.grid
        inward = np.minimum(self.variable.step / 2, highs - lows)
        shares = np.where(cells == 0, 1.0, np.where(cells == grid.size - 1, 0.0, 0.5))
        at = np.clip(grid.quantile(cells, lows, highs, shares), lows + inward, highs - inward)
        wide = (shares == 0.5) & (highs - lows > 1e-9)
        at[wide] = _rounded(at[wide], (highs - lows)[wide] / 100)
        heights = np.exp(np.maximum(grid.log_density(cells, at), -700))
        positions, peaks = np.full(self.variable.size, np.nan), np.zeros(self.variable.size)
        rising = np.argsort(heights, kind="stable")  # the last one written stays
        positions[cells[rising]], peaks[cells[rising]] = at[rising], heights[rising]
        peaks[-1] += self.none
        return positions, peaks

    def _pieces_of(self, span: Span) -> tuple[Ints, Floats, Floats]:
        (low, low_side), (high, high_side) = span
        grid = self.variable.grid
        first, last = grid.cells(np.array([low, high]))
        first += bool(low_side and grid.is_point[first])
        last -= bool(high_side and grid.is_point[last])
        cells = np.arange(first, last + 1)
        return cells, np.maximum(grid.edges[cells], low), np.minimum(grid.edges[cells + 1], high)


Event = LabelEvent | LineEvent


def _rounded(positions: Floats, tolerances: Floats) -> Floats:
    """50.1 for 50.10000000000022: each keeps its whole part, and the decimals that its tolerance needs."""
    scales = 10.0 ** np.maximum(np.ceil(-np.log10(tolerances)), 0)
    return np.asarray(np.rint(positions * scales) / scales)


def whole(variable: Variable) -> Event:
    """The event that allows every value."""
    if isinstance(variable, Gridded):
        return LineEvent(variable, (WHOLE_LINE,), variable.null_is_state)
    assert isinstance(variable, Labelled)
    return LabelEvent(variable, np.ones(variable.size, bool))


def both(first: Event, second: Event) -> Event:
    """The values that two events on one variable share."""
    return first & second  # type: ignore[operator]
