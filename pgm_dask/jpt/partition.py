"""The splits of a joint probability tree: a binary tree that cuts the space of all rows into disjoint boxes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_dask.core.arrays import Bools, Ints
from pgm_dask.core.model_file import stored


@stored("partition")
@dataclass(frozen=True, eq=False)
class Partition:
    """Nodes are numbered depth by depth, so the i-th split's children are 2i + 1 and 2i + 2.

    Leaves have numbers of their own, from left to right.
    """

    variable: Ints  # (nodes,) what each node splits on; -1 for a leaf
    goes_right: Bools  # (nodes, bins) by the bin of that variable

    def __len__(self) -> int:
        return len(self.variable)

    @cached_property
    def splits(self) -> Ints:
        return np.flatnonzero(self.variable >= 0)

    @cached_property
    def left(self) -> Ints:
        """The first child of each split; the second follows it."""
        return 2 * np.cumsum(self.variable >= 0) - 1

    @cached_property
    def parent(self) -> Ints:
        return np.concatenate([[-1], np.repeat(self.splits, 2)])

    @cached_property
    def by_depth(self) -> list[Ints]:
        """The nodes at each depth."""
        by_depth: list[Ints] = [np.zeros(1, np.int64)]
        while count := np.count_nonzero(self.variable[by_depth[-1]] >= 0):
            by_depth.append(by_depth[-1][-1] + 1 + np.arange(2 * count))
        return by_depth

    @cached_property
    def depth(self) -> Ints:
        return np.repeat(np.arange(len(self.by_depth)), [len(nodes) for nodes in self.by_depth])

    @cached_property
    def leaf_ranges(self) -> Ints:
        """(nodes, 2): the first leaf under each node, and one past its last."""
        under, first = np.ones(len(self), np.int64), np.zeros(len(self), np.int64)
        for nodes in self.by_depth[:0:-1]:
            under[self.parent[nodes[::2]]] = under[nodes[::2]] + under[nodes[1::2]]
        for nodes in self.by_depth[1:]:
            first[nodes] = first[self.parent[nodes]]
            first[nodes[1::2]] += under[nodes[::2]]
        return np.column_stack([first, first + under])

    @cached_property
    def depth_first(self) -> Ints:
        return np.lexsort((self.depth, self.leaf_ranges[:, 0]))

    @cached_property
    def leaves(self) -> Ints:
        """The node of each leaf."""
        return self.depth_first[self.variable[self.depth_first] < 0]

    def totals(self, by_leaf: Ints) -> Ints:
        """For each node, the sum over its leaves."""
        before = np.concatenate([[0], np.cumsum(by_leaf)])
        return np.asarray(before[self.leaf_ranges[:, 1]] - before[self.leaf_ranges[:, 0]])

    def pruned(self, is_split: Bools) -> tuple["Partition", Ints]:
        """The tree that stops wherever `is_split` is false, and the numbers that its nodes have here."""
        kept = np.ones(len(self), bool)
        for nodes in self.by_depth[1:]:
            kept[nodes] = kept[self.parent[nodes]] & is_split[self.parent[nodes]]
        nodes = np.flatnonzero(kept)
        variable = np.where(is_split[nodes], self.variable[nodes], -1)
        return Partition(variable, self.goes_right[nodes] & (variable >= 0)[:, None]), nodes
