"""Mutual information, and tests on it, from tables of counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.block import Block
from pgm_dask.kernels.information import conditional_information
from pgm_dask.stats.contingency import Families, count, runs


class Information(NamedTuple):
    """For each family: what its last two members say of each other, given the rest."""

    rows: Floats
    gain: Floats  # in log-likelihood: rows x information, half the G statistic
    freedom: Floats  # degrees of freedom, among the states that occur

    @property
    def nats(self) -> Floats:
        return np.asarray(self.gain / np.maximum(self.rows, 1))

    @property
    def p_values(self) -> Floats:
        """Of the G-test of independence."""
        return np.where(self.freedom > 0, chdtrc(np.maximum(self.freedom, 1), 2 * self.gain), 1.0)


def information(counts: Ints, families: Families) -> Information:
    xs, ys = (families.sizes[families.members[families.starts[1:] - back]] for back in (2, 1))
    out = np.zeros((len(xs), 3))
    conditional_information(counts, np.column_stack([families.cells // (xs * ys), xs, ys]), out)
    return Information(*np.maximum(out, 0).T)


def measure_block(block: Block, sizes: Ints, families: Sequence[Sequence[int]]) -> Information:
    batches = (Families.of(families[run.start : run.stop], sizes) for run in runs(Families.of(families, sizes).cells))
    return Information(*np.concatenate([information(count(block, batch), batch) for batch in batches], axis=1))
