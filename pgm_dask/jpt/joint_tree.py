"""A joint probability tree as plain arrays: P(x) is the sum over leaves of P(leaf) times each P(x_v | leaf)."""

from dataclasses import dataclass
from functools import cached_property

from pgm_dask.columns.binning import Binning
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.model_file import stored
from pgm_dask.jpt.partition import Partition
from pgm_dask.jpt.pieces import Pieces


@stored("joint_tree")
@dataclass(frozen=True, eq=False)
class JointTree:
    """A leaf gives no probability to cells outside its box."""

    partition: Partition
    binnings: tuple[Binning, ...]  # the bins that splits read, by variable
    rows: Ints  # training rows in each leaf
    pieces: tuple[Pieces, ...]  # by variable

    @cached_property
    def weights(self) -> Floats:
        return self.rows / float(self.rows.sum())
