"""What a learner found out on the way to a network. No probability depends on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_dask.core.arrays import Floats, Ints, top
from pgm_dask.core.model_file import stored
from pgm_dask.network.graph import Edge

_MOST_PAIRS = 2**20  # 20 MB; all pairs of 1,448 variables


@stored("pair_dependence")
@dataclass(frozen=True, eq=False)
class Dependence:
    """How pairs of binned variables depend on each other, in the training rows that have both."""

    variables: int
    keys: Ints  # a * variables + b for each pair a < b that is kept, in rising order
    information: Floats  # mutual information in nats, by pair
    p_values: Floats  # of the G-test of independence

    @classmethod
    def of(cls, information: Floats, p_values: Floats, edges: Sequence[Edge]) -> "Dependence":
        """From symmetric matrices. A wide table keeps the edges, and each variable's strongest partners."""
        variables = len(information)
        most = variables if variables**2 <= 2 * _MOST_PAIRS else _MOST_PAIRS // variables
        strongest = [top(row, most) for row in information]
        pairs = np.column_stack([np.repeat(np.arange(variables), most), np.concatenate(strongest)])
        firsts, seconds = np.sort(np.concatenate([pairs, np.array(edges, int).reshape(-1, 2)])).T
        keys = np.unique((firsts * variables + seconds)[firsts < seconds])
        keys = keys[~np.isnan(p_values.ravel()[keys])]  # screened out
        return cls(variables, keys, information.ravel()[keys], p_values.ravel()[keys])

    def between(self, a: int, b: int) -> tuple[float, float]:
        """Mutual information and its p-value; NaN for a pair too weak to be kept."""
        place = self.keys.searchsorted(key := min(a, b) * self.variables + max(a, b))
        if place == len(self.keys) or self.keys[place] != key:
            return np.nan, np.nan
        return float(self.information[place]), float(self.p_values[place])

    def nats(self, a: int, b: int) -> float:
        """Mutual information, for ranking: 0 for a pair too weak to be kept."""
        return float(np.nan_to_num(self.between(a, b)[0]))


@stored("deleted_edge")
@dataclass(frozen=True)
class DeletedEdge:
    """An edge of the dependency network that the Bayesian network lacks."""

    parent: int
    child: int
    reason: str


@stored("diagnostics")
@dataclass(frozen=True, eq=False)
class Diagnostics:
    dependence: Dependence
    deleted: tuple[DeletedEdge, ...] = ()
    reversible: tuple[Edge, ...] = ()  # edges whose direction the data does not fix


def information_in(table: Floats | Ints) -> float:
    """The mutual information between the two axes of a table of counts or probabilities, in nats."""
    joint = table / table.sum()
    (firsts, seconds), held = np.nonzero(joint), joint[joint > 0]
    ratios = held / joint.sum(axis=1)[firsts] / joint.sum(axis=0)[seconds]
    return max(float(held @ np.log(ratios)), 0.0)
