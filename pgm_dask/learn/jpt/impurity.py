"""The search for splits by relative impurity."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.block import Block
from pgm_dask.core.variables import Gridded, Labelled, Variable
from pgm_dask.engine.table import Table
from pgm_dask.kernels.impurity import Impurity, best_splits
from pgm_dask.learn.jpt.growth import Plan
from pgm_dask.stats.binning import Binning, is_ordered

MOST_JUDGES = 96  # variables whose impurity one level of a tree looks at
_MOST_WITNESSES = 96
# A node is judged on as many rows as make this many steps, one for each row, candidate and judge.
_STEPS, _FEWEST_JUDGED, _MOST_JUDGED = 2**20, 2**10, 2**16


@dataclass(frozen=True, eq=False)
class ImpuritySearch:
    candidates: Ints
    witnesses: Ints
    sizes: Ints
    ordered: Bools
    weights: Floats
    values: Floats
    own_weight: float

    def best(
        self, block: Block, order: Ints, spans: Ints, candidates: Ints, min_leaf: int, plan: Plan, depth: int
    ) -> tuple[Floats, Ints, Bools]:
        rng = np.random.default_rng([plan.seed, depth])
        judges = np.flatnonzero(self.weights)
        if len(judges) > MOST_JUDGES:
            chances = self.weights[judges] / self.weights.sum()
            judges = np.sort(rng.choice(judges, MOST_JUDGES, replace=False, p=chances))
        weights = self.weights / (self.weights[judges].sum() or 1.0)
        ordered = self.ordered[judges]
        impurity = Impurity(judges[ordered], judges[~ordered], weights, self.values, self.own_weight)
        factors = np.ones((len(spans), len(self.sizes)))
        if plan.varied:
            factors = np.sqrt(rng.random(factors.shape))
        most_rows = int(np.clip(_STEPS // max(len(judges) * len(self.candidates), 1), _FEWEST_JUDGED, _MOST_JUDGED))
        return best_splits(
            block.codes,
            self.sizes,
            self.ordered,
            order,
            spans,
            candidates,
            factors,
            impurity,
            min_leaf,
            most_rows,
            _xlogx(),
        )


def impurity_search(table: Table, targets: list[int], weights: dict[int, float], own_weight: float) -> ImpuritySearch:
    """With targets, only they are judged, and only the other variables are split on, if there are any."""
    schema = table.schema
    varies = np.array([np.count_nonzero(b.totals(v.counts)) > 1 for v, b in zip(schema, table.binnings, strict=True)])
    is_target = np.isin(np.arange(len(schema)), targets)
    judged = (is_target if targets else True) & varies
    candidates = np.flatnonzero(varies & (is_target.all() | ~is_target))
    fullest = np.argsort([schema[v].nulls for v in candidates], kind="stable")[:_MOST_WITNESSES]
    values = np.zeros((len(schema), 256))
    for v, (variable, binning) in enumerate(zip(schema, table.binnings, strict=True)):
        if is_ordered(variable):
            values[v, : binning.size] = level_values(variable, binning)
    return ImpuritySearch(
        candidates=candidates,
        witnesses=np.sort(candidates[fullest]),
        sizes=table.sizes,
        ordered=np.array([is_ordered(variable) for variable in schema]),
        weights=judged * np.array([weights.get(v, 1.0) for v in range(len(schema))]),
        values=values,
        own_weight=own_weight,
    )


def level_values(variable: Variable, binning: Binning) -> Floats:
    """The mean of each level, scaled to run from 0 to 1. None, where it is a state, stands beyond at 2."""
    centres = cell_centres(variable)
    weights = variable.counts + 1e-9
    return binning.totals(weights * centres) / binning.totals(weights)


def cell_centres(variable: Variable) -> Floats:
    if isinstance(variable, Gridded):
        edges = np.clip(variable.grid.edges, variable.grid.edges[1], variable.grid.edges[-2])
        centres = edges[:-1] / 2 + edges[1:] / 2
    else:
        assert isinstance(variable, Labelled)
        centres = np.array(variable.labels.to_pylist(), float)
    scaled = (centres - centres[0]) / (centres[-1] - centres[0] or 1.0)
    return np.append(scaled, [2.0] * variable.null_is_state)


@cache
def _xlogx() -> Floats:
    counts = np.arange(_MOST_JUDGED + 1.0)
    return np.asarray(counts * np.log(np.maximum(counts, 1)))
