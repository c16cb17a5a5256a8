"""The coded table: immutable blocks that stay on the workers, and the few things that learners do with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgm_dask.core.arrays import Ints
from pgm_dask.core.block import Block, joined
from pgm_dask.core.draws import sampled_positions, within
from pgm_dask.core.schema import Schema
from pgm_dask.engine.runner import Runner, Task, add_up
from pgm_dask.kernels.coding import translate
from pgm_dask.stats.binning import Binning


@dataclass(frozen=True, eq=False)
class Table:
    runner: Runner
    schema: Schema
    binnings: tuple[Binning, ...]
    blocks: list[Task]
    bounds: Ints  # block i has the rows bounds[i]..bounds[i + 1]

    @property
    def rows(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def sizes(self) -> Ints:
        """The number of bins of each variable."""
        return np.array([binning.size for binning in self.binnings], np.int64)

    @property
    def has_nulls(self) -> bool:
        return any(variable.nulls for variable in self.schema)

    @property
    def fits_a_task(self) -> bool:
        return self.rows * len(self.schema) <= self.runner.task_bytes

    def sum(self, name: str, function: Callable[..., Any], *args: Any) -> Task:
        """function(block, *args), added up over all blocks."""
        return self.runner.reduce(name, add_up, [self.runner.task(name, function, b, *args) for b in self.blocks])

    def map(self, name: str, function: Callable[..., Block], *args: Any, label: str) -> "Table":
        """A table of the blocks function(block, *args), kept on the workers."""
        blocks = [self.runner.task(name, function, block, *args) for block in self.blocks]
        return replace(self, blocks=self.runner.keep(blocks, label))

    def sample(self, rows: int, seed: int) -> "Table":
        """At most `rows` rows, chosen by position, as one block on one worker."""
        if self.rows <= rows and len(self.blocks) == 1:
            return self
        positions = sampled_positions(seed, rows, self.rows)
        spans = zip(self.blocks, self.bounds, np.diff(self.bounds), strict=False)
        parts = [self.runner.task("sample", Block.take, b, within(positions, start, n)) for b, start, n in spans]
        blocks = self.runner.keep([self.runner.task("sample", joined, parts)], "Sampling")
        return replace(self, blocks=blocks, bounds=np.array([0, len(positions)]))

    def rebinned(self, binnings: Sequence[Binning]) -> "Table":
        """With other bins. The blocks must have kept their cells, which the new ones do not."""
        if all(binning.is_identity for binning in (*self.binnings, *binnings)):
            return self
        shared = self.runner.share(tuple(binnings))
        return replace(self.map("code", _rebin, shared, label="Binning"), binnings=tuple(binnings))


def _rebin(block: Block, binnings: Sequence[Binning]) -> Block:
    codes = np.empty_like(block.codes)
    for variable, binning in enumerate(binnings):
        translate(block.cells(variable), binning.codes, codes[variable])
    return Block(block.start, codes)
