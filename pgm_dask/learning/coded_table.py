"""The coded table: immutable blocks that stay on the workers, and the few things that learners do with them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.kernels.lookup import translate
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Ints
from pgm_dask.core.seeds import sampled_positions, within
from pgm_dask.engine.runner import Runner, add_up
from pgm_dask.engine.tasks import Task, is_pending
from pgm_dask.learning.blocks import Block, joined
from pgm_dask.learning.packing import PackedBlock, packed, unpacked

_FEW_BLOCKS = 16


@dataclass(frozen=True, eq=False)
class CodedTable:
    runner: Runner
    schema: Schema
    binnings: tuple[Binning, ...]
    blocks: list[Task]  # packed, and so only for the methods here, unless the table is a sample or fits a task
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
        return fits_a_task(self.runner, self.rows, self.schema)

    def sum(self, name: str, function: Callable[..., Any], *args: Any) -> Task:
        """function(block, *args), added up over all blocks."""
        return self.runner.reduce(name, add_up, self._on_blocks(name, _apply, function, args))

    def map(self, name: str, function: Callable[..., Block], *args: Any, label: str) -> "CodedTable":
        """A table of the blocks function(block, *args), kept on the workers."""
        return replace(self, blocks=self.runner.keep(self._on_blocks(name, _map, function, args), label))

    def sample(self, rows: int, seed: int) -> "CodedTable":
        """At most `rows` rows, chosen by position, as one block on one worker."""
        if self.rows <= rows and len(self.blocks) == 1 and self.fits_a_task:
            return self
        positions = sampled_positions(seed, rows, self.rows)
        parts = [
            self.runner.task("sample", _apply, Block.take, block, within(positions, start, n).astype(np.uint32))
            for block, start, n in zip(self.blocks, self.bounds, np.diff(self.bounds), strict=False)
        ]
        blocks = self.runner.keep([self.runner.task("sample", joined, parts)], "Sampling")
        return replace(self, blocks=blocks, bounds=np.array([0, len(positions)]))

    def rebinned(self, binnings: Sequence[Binning]) -> "CodedTable":
        """With other bins. The blocks must have kept their cells, which the new ones do not."""
        if all(map(operator.is_, self.binnings, binnings)):
            return self
        shared = self.runner.share(tuple(binnings))
        return replace(self.map("code", rebin, shared, label="Binning"), binnings=tuple(binnings))

    def _on_blocks(self, name: str, how: Callable[..., Any], function: Callable[..., Any], args: Any) -> list[Task]:
        if len(self.blocks) > _FEW_BLOCKS:  # or the scheduler would send the arguments again with every task
            args = [arg if is_pending(arg) else self.runner.share(arg) for arg in args]
        return [self.runner.task(name, how, function, block, *args) for block in self.blocks]


def fits_a_task(runner: Runner, rows: int, schema: Schema) -> bool:
    return rows * len(schema) <= runner.task_bytes


def _apply(function: Callable[..., Any], block: Block | PackedBlock, *args: Any) -> Any:
    return function(unpacked(block), *args)


def _map(function: Callable[..., Block], block: Block | PackedBlock, *args: Any) -> Block | PackedBlock:
    result = function(unpacked(block), *args)
    return packed(result) if isinstance(block, PackedBlock) else result


def rebin(block: Block, binnings: Sequence[Binning]) -> Block:
    codes = np.empty_like(block.codes)
    for variable, binning in enumerate(binnings):
        translate(block.cells(variable), binning.codes, codes[variable])
    return Block(block.start, codes)
