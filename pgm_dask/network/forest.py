"""All CPDs of a network laid end to end, as kernels take them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Floats, Ints, offsets
from pgm_dask.network.cpds import CPD


class Forest(NamedTuple):
    """Nodes are numbered across all trees. Node n's distribution starts at `probabilities[slots[n]]`."""

    roots: Ints  # (variables + 1,)
    split: Ints
    starts: Ints
    branches: Ints
    slots: Ints
    probabilities: Floats
    sizes: Ints  # states of each variable
    child_starts: Ints  # the variables whose CPDs read v are children[child_starts[v] : child_starts[v + 1]]
    children: Ints


def pack(cpds: Sequence[CPD]) -> Forest:
    trees = [cpd.as_tree() for cpd in cpds]
    nodes, sizes = np.array([tree.probabilities.shape for tree in trees], np.int64).T.copy()
    roots = offsets(nodes)
    edges = np.array(sorted((p, child) for child, cpd in enumerate(cpds) for p in cpd.parents), np.int64).reshape(-1, 2)
    return Forest(
        roots=roots,
        split=np.concatenate([tree.split for tree in trees]).astype(np.int64),
        starts=offsets(np.concatenate([np.diff(tree.starts) for tree in trees])),
        branches=np.concatenate([tree.branches + root for tree, root in zip(trees, roots, strict=False)]),
        slots=offsets(np.repeat(sizes, nodes)),
        probabilities=np.concatenate([tree.probabilities.ravel() for tree in trees]),
        sizes=sizes,
        child_starts=offsets(np.bincount(edges[:, 0], minlength=len(trees))),
        children=edges[:, 1].copy(),
    )
