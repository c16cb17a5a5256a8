"""A tree as it comes from the grower: counts and gains at every node, not yet smoothed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgm_dask.core.arrays import Bools, Floats, Ints, normalised
from pgm_dask.network.cpds import TreeCPD


@dataclass(frozen=True, eq=False)
class CountTree:
    """Nodes are numbered level by level, and laid out as in TreeCPD."""

    split: Ints
    starts: Ints  # (nodes,) where an inner node's branches start
    branches: Ints
    parent: Ints  # the node above; the root's is 0
    counts: Ints  # (nodes, states)
    gains: Floats  # of each node's split, in log-likelihood
    level_ends: tuple[int, ...]

    @classmethod
    def root(cls, counts: Ints) -> "CountTree":
        zero = np.zeros(1, np.int64)
        return cls(zero - 1, zero, zero[:0], zero, counts[None], np.zeros(1), (1,))

    @property
    def routes(self) -> tuple[Ints, Ints, Ints]:
        return self.split, self.starts, self.branches

    @property
    def leaf_count(self) -> int:
        return (len(self.split) + 1) // 2

    @property
    def parents(self) -> list[int]:
        return sorted(set(self.split.tolist()) - {-1})

    def with_splits(
        self, nodes: Ints, variables: Ints, sizes: Ints, goes_left: Bools, sides: Ints, gains: Floats
    ) -> "CountTree":
        """One level deeper. Node nodes[i] gets the next two free numbers as its children, with the counts sides[i]."""
        added = 2 * len(nodes)
        levels = np.arange(sizes.max() + 1)
        lefts = len(self.split) + 2 * np.arange(len(nodes))[:, None]
        branches = np.where(levels == sizes[:, None], nodes[:, None], lefts + ~goes_left[:, : len(levels)])
        tree = CountTree(
            split=np.concatenate([self.split, np.full(added, -1)]),
            starts=np.concatenate([self.starts, np.zeros(added, np.int64)]),
            branches=np.concatenate([self.branches, branches[levels <= sizes[:, None]]]),
            parent=np.concatenate([self.parent, nodes.repeat(2)]),
            counts=np.concatenate([self.counts, sides.reshape(added, -1)]),
            gains=np.concatenate([self.gains, np.zeros(added)]),
            level_ends=(*self.level_ends, len(self.split) + added),
        )
        tree.split[nodes], tree.gains[nodes] = variables, gains
        tree.starts[nodes] = len(self.branches) + np.cumsum(sizes + 1) - (sizes + 1)
        return tree

    def levels(self) -> Iterator[slice]:
        """The nodes of each level below the root."""
        return map(slice, self.level_ends, self.level_ends[1:])

    def gain_by_parent(self) -> dict[int, float]:
        return {parent: float(self.gains[self.split == parent].sum()) for parent in self.parents}

    def as_cpd(self, shrinkage: float) -> TreeCPD:
        inner = np.flatnonzero(self.split >= 0)
        pieces = np.split(self.branches, np.sort(self.starts[inner])[1:])  # in order of growth; a CPD's go by node
        rank = np.argsort(np.argsort(self.starts[inner]))
        lengths = np.zeros(len(self.split), np.int64)
        lengths[inner] = [len(pieces[index]) for index in rank]
        return TreeCPD(
            split=self.split.astype(np.int32),
            starts=np.concatenate([[0], np.cumsum(lengths)]),
            branches=np.concatenate([self.branches[:0], *(pieces[index] for index in rank)]).astype(np.int32),
            probabilities=self.shrunk(np.array([shrinkage]))[0],
        )

    def shrunk(self, strengths: Floats) -> Floats:
        """(strengths, nodes, states): each node's distribution, as if `strength` more rows followed its parent's."""
        counts, strengths = self.counts, strengths[:, None, None]
        probabilities = np.empty((len(strengths), *counts.shape))
        probabilities[:, :1] = normalised(counts[:1] + 0.5 * (strengths > 0))
        for level in self.levels():
            probabilities[:, level] = normalised(counts[level] + strengths * probabilities[:, self.parent[level]])
        return probabilities

    def stops(self, costs: Floats) -> Ints:
        """(costs, nodes): where a node's rows would have stopped had a parameter cost that much."""
        parameters = np.maximum(np.count_nonzero(self.counts, axis=1) - 1, 1)
        splits = self.gains > costs[:, None] * parameters
        stops = np.tile(np.arange(len(self.split)), (len(costs), 1))
        for level in self.levels():
            above = self.parent[level]
            reached = splits[:, above] & (stops[:, above] == above)
            stops[:, level] = np.where(reached, stops[:, level], stops[:, above])
        return stops
