"""A tree's leaves in words, for `leaves`, pictures and reports."""

from typing import NamedTuple

import numpy as np

from pgm_dask.columns.schema import Schema
from pgm_dask.columns.wording import condition
from pgm_dask.core.arrays import Bools
from pgm_dask.jpt.joint_tree import JointTree


class Place(NamedTuple):
    path: tuple[str, ...]  # a condition for each split on the way down
    box: dict[int, tuple[Bools, str]]  # by variable: the bins still allowed, and the same in words

    @property
    def rule(self) -> str:
        return " and ".join(words for _, words in self.box.values()) or "all rows"


def leaf_places(schema: Schema, tree: JointTree) -> list[Place]:
    partition, places = tree.partition, [Place((), {})]
    wordings: dict[tuple[int, bytes], str] = {}  # the same conditions recur all over a large tree
    for node in partition.splits:
        variable, (path, box) = int(partition.variable[node]), places[node]
        for side in (~partition.goes_right[node], partition.goes_right[node]):
            allowed = side & box[variable][0] if variable in box else side
            if (key := (variable, np.packbits(allowed).tobytes())) not in wordings:
                wordings[key] = condition(schema[variable], allowed[tree.binnings[variable].of_cell])
            places.append(Place((*path, wordings[key]), box | {variable: (allowed, wordings[key])}))
    return [places[node] for node in partition.leaves]
