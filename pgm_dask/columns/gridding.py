"""Chooses a numeric column's cells from a sample of it.

Edges go first where the density changes, found by halving a histogram while the likelihood gain is significant. Heavy
stretches are then cut evenly, so that a leaf or a bin can tell their parts apart. Even cuts, unlike quantiles, put no
sampling noise into the widths of cells.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgm_dask.columns.grid import Grid
from pgm_dask.columns.kernels.histograms import density_changes
from pgm_dask.core.arrays import Bools, Floats, Ints

MAX_POINT_MASSES = 16
_POINT_MASS_RATIO = 10  # how many times as frequent as its neighbours a point mass is
_NEIGHBOURS = 10  # distinct values on each side
_MIN_ROWS = 5  # in a stretch that has any
_FEWEST_CELLS, _MOST_CELLS = 16, 256  # that the rows are shared among
_MAX_STRETCHES = 512
_MAX_CANDIDATES = 4096


def choose_grid(sample: Floats, extremes: Floats, *, whole: bool, starts_at_zero: bool, cuts: Floats) -> Grid:
    """`extremes` are those of the whole column; `cuts` become edges; `starts_at_zero` makes 0 a natural floor."""
    values, counts = np.unique(sample, return_counts=True)
    is_point = np.zeros(len(values), bool) if whole else _point_masses(values, counts)
    points = values[is_point]
    step = _resolution(values[~is_point], counts[~is_point], extremes, whole)
    never_negative = starts_at_zero and extremes[0] >= 0
    low, high = (end if end in points else end + side * step / 2 for end, side in zip(extremes, (-1, 1), strict=True))
    floor = -0.5 if whole else 0.0
    low = max(low, floor) if never_negative else low
    edges = np.array([low, high])
    if not is_point.all():
        values, counts = values[~is_point], counts[~is_point]
        edges = _cut_evenly(_density_changes(values, counts, low, high, step), values, counts, step)
    cuts = np.ceil(cuts) - 0.5 if whole else cuts
    tail_scale = float(np.std(sample)) or (1.0 if whole else abs(float(sample[0])) or 1.0)
    # Down to zero the cells double in width, so that their pseudo-counts can fall off as a tail does.
    descent = np.append(np.maximum(low - tail_scale * (2.0 ** np.arange(1, 64) - 1), floor), floor)
    edges = np.concatenate([edges, cuts[(cuts > low) & (cuts < high)], points, descent if never_negative else []])
    edges = np.unique(np.floor(edges) + 0.5 if whole else edges)
    return Grid(np.sort(np.concatenate([[-np.inf], edges, points, [np.inf]])), tail_scale, whole, bool(never_negative))


def _point_masses(values: Floats, counts: Ints) -> Bools:
    """Rounding makes neighbours frequent too. The commonest neighbour is excused: it may be a point mass itself."""
    if len(values) == 1:
        return np.array([True])
    candidates = np.flatnonzero(counts >= max(_POINT_MASS_RATIO, counts.sum() / 1000))
    around = sliding_window_view(np.pad(counts, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)[candidates]
    second_neighbour = np.sort(np.delete(around, _NEIGHBOURS, axis=1), axis=1)[:, -2]
    found = candidates[counts[candidates] >= _POINT_MASS_RATIO * second_neighbour]
    is_point = np.zeros(len(values), bool)
    is_point[found[np.argsort(-counts[found], kind="stable")][:MAX_POINT_MASSES]] = True
    return is_point


def _resolution(values: Floats, counts: Ints, extremes: Floats, whole: bool) -> float:
    """The step that values were rounded to, or a small typical gap. No cell is narrower."""
    representable = 4 * float(np.spacing(np.abs(extremes).max()))
    if whole:
        return max(1.0, representable)
    if len(values) < 2:
        return max((extremes[1] - extremes[0]) / 100, representable)
    common = values[counts >= np.quantile(counts, 0.8, weights=counts, method="inverted_cdf") / 10]
    return max(float(np.quantile(np.diff(common if len(common) > 1 else values), 0.25, method="lower")), representable)


def _density_changes(values: Floats, counts: Ints, low: float, high: float, step: float) -> Floats:
    candidates = _candidate_edges(values, counts, low, high, step)
    before = np.concatenate([[0], np.cumsum(counts)])[np.searchsorted(values, candidates)]
    before[-1] = counts.sum()
    significant = np.log(counts.sum() + 1) / 2 + 2
    return np.asarray(candidates[density_changes(candidates, before, significant, _MIN_ROWS, _MAX_STRETCHES)])


def _candidate_edges(values: Floats, counts: Ints, low: float, high: float, step: float) -> Floats:
    """Half a step to either side of values: those spread evenly by rank, and those beside the widest gaps."""
    ranks = np.linspace(0, counts.sum() - 1, _MAX_CANDIDATES // 2)
    widest = np.argsort(-np.diff(values), kind="stable")[: _MAX_CANDIDATES // 8]
    chosen = values[np.unique(np.concatenate([np.searchsorted(np.cumsum(counts), ranks, "right"), widest, widest + 1]))]
    edges = np.sort(np.concatenate([chosen - step / 2, chosen + step / 2]))
    edges = edges[(np.diff(edges, prepend=-np.inf) > step / 2) & (edges > low + step / 4) & (edges < high - step / 4)]
    return np.concatenate([[low], edges, [high]])


def _cut_evenly(edges: Floats, values: Floats, counts: Ints, step: float) -> Floats:
    """Until no cell has more than its share of the rows, or of the line."""
    cells = int(np.clip(4 * np.sqrt(counts.sum()), _FEWEST_CELLS, _MOST_CELLS))
    rows = np.bincount(np.searchsorted(edges[1:-1], values, "right"), counts, len(edges) - 1)
    steps = np.maximum(np.rint(np.diff(edges) / step), 1)
    wanted = np.maximum(cells * rows / rows.sum(), np.minimum(rows, cells / 4 * steps / steps.sum()))
    parts = np.clip(np.ceil(wanted), 1, steps).astype(int)
    stretch = np.repeat(np.arange(len(parts)), parts)
    part = np.arange(len(stretch)) - np.repeat(np.cumsum(parts) - parts, parts)
    return np.append(edges[stretch] + np.rint(part * steps[stretch] / parts[stretch]) * step, edges[-1])
