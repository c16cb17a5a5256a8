"""The dependences that a joint probability tree keeps inside its leaves: for each leaf, a forest of links.

A leaf puts each variable's bins into a few groups. A link is a table of P(child's group | parent's group), and a root
has a table of one row. Inside a group, cells follow the leaf's `Pieces`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pgm_dask.core.arrays import Codes, Floats, Ints, offsets
from pgm_dask.core.model_file import stored


@stored("links")
@dataclass(frozen=True, eq=False)
class Links:
    """A variable in a leaf is a vertex, numbered leaf x variables + variable. One without links has one group."""

    parents: Ints  # (leaves, variables) the variable that each depends on; -1 for a root
    sizes: Ints  # (leaves, variables) how many groups each has
    groups: Codes  # (leaves, bins of all variables, end to end) the group of each bin
    tables: Floats  # each vertex's (parent's groups, own groups), flattened and end to end, in single precision

    @cached_property
    def parent_sizes(self) -> Ints:
        """(leaves, variables) the rows of each table."""
        return np.where(self.parents < 0, 1, np.take_along_axis(self.sizes, self.parents, axis=1)).astype(np.int64)

    @cached_property
    def group_starts(self) -> Ints:
        """By vertex: where it starts in an array that has all groups end to end."""
        return offsets(self.sizes)

    @cached_property
    def table_starts(self) -> Ints:
        return offsets(self.parent_sizes * self.sizes)

    @cached_property
    def probabilities(self) -> Floats:
        """`tables` in double precision, with each row adding up to 1 again."""
        lengths, tables = np.repeat(self.sizes.ravel(), self.parent_sizes.ravel()), self.tables.astype(float)
        return np.asarray(tables / np.repeat(np.add.reduceat(tables, offsets(lengths)[:-1]), lengths))

    @cached_property
    def depth(self) -> Ints:
        """(leaves, variables) the links between each vertex and its root."""
        depth, above = np.zeros(self.parents.shape, np.int64), self.parents
        while (has_more := above >= 0).any():
            depth += has_more
            above = np.where(has_more, np.take_along_axis(self.parents, above, axis=1), -1)
        return depth

    @cached_property
    def matrices(self) -> NDArray[np.object_]:
        """By vertex: its (parent's groups, own groups) part of `probabilities`."""
        parts = zip(np.split(self.probabilities, self.table_starts[1:-1]), self.sizes.ravel().tolist(), strict=True)
        return np.fromiter((part.reshape(-1, size) for part, size in parts), object)

    @cached_property
    def priors(self) -> Floats:
        """By group: its probability in its leaf."""
        priors, variables, parents = (
            [np.ones(1)] * self.parents.size,
            self.parents.shape[1],
            self.parents.ravel().tolist(),
        )
        for vertex in np.argsort(self.depth, axis=None).tolist():
            table, parent = self.matrices[vertex], parents[vertex]
            priors[vertex] = table[0] if parent < 0 else priors[vertex - vertex % variables + parent] @ table
        return np.concatenate(priors)

    @cached_property
    def information(self) -> Floats:
        """(leaves, variables) the mutual information of each variable with its parent, in nats; 0 for a root."""
        nats, priors = np.zeros(self.parents.shape), np.split(self.priors, self.group_starts[1:-1])
        for leaf, v in np.argwhere(self.parents >= 0).tolist():
            first = leaf * self.parents.shape[1]
            table, own, given = self.matrices[first + v], priors[first + v], priors[first + int(self.parents[leaf, v])]
            nats[leaf, v] = given @ (table * np.log(table.clip(1e-300) / own.clip(1e-300))).sum(axis=1)
        return nats.clip(0)

    def groups_of(self, variables: list[int]) -> Ints:
        """The numbers of all their groups, in all leaves."""
        firsts = self.group_starts[:-1].reshape(self.sizes.shape)[:, variables]
        return runs(firsts.ravel(), self.sizes[:, variables].ravel().astype(np.int64))


def runs(firsts: Ints, lengths: Ints) -> Ints:
    """The whole numbers from each of `firsts`, for its length, end to end."""
    ends = lengths.cumsum()
    return np.asarray(np.arange(ends[-1] if len(ends) else 0) + (firsts - ends + lengths).repeat(lengths))
