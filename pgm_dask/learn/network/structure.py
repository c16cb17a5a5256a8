"""The steps from a coded table to an acyclic graph, in order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgm_dask.core.block import Block
from pgm_dask.core.draws import stream
from pgm_dask.engine.table import Table
from pgm_dask.learn.network.column_trees import dependency_trees
from pgm_dask.learn.network.cycles import break_cycles
from pgm_dask.learn.network.dependence import measure_dependence
from pgm_dask.learn.network.exploration import Ground, explore, starting_ground
from pgm_dask.learn.network.knowledge import Knowledge, Parents
from pgm_dask.learn.network.parameters import shed_parents
from pgm_dask.learn.network.refinement import best_explored, settle, without_chance_edges
from pgm_dask.learn.network.tree_cpds import positions
from pgm_dask.trees.network import DeletedEdge, Dependence

SAMPLE_ROWS = 2**17  # what one task explores on
_SEEDING_ROWS = 2**14  # enough for trees whose edges only start the search
_RESAMPLE_KICKS = 2


@dataclass(frozen=True, eq=False)
class Structure:
    """Each step runs when its result is first needed."""

    table: Table
    knowledge: Knowledge
    k: int
    refine: bool
    seed: int
    kicks: int = 4  # for each variable, in each pass of a search

    @cached_property
    def sample(self) -> Table:
        return self.table.sample(SAMPLE_ROWS, stream(self.seed, "sample"))

    @cached_property
    def dependence(self) -> Dependence:
        return measure_dependence(self.table)

    @cached_property
    def tree_gains(self) -> list[dict[int, float]]:
        table = self.sample.sample(_SEEDING_ROWS, stream(self.seed, "seeding")) if self.refine else self.table
        return [tree.gain_by_parent() for tree in dependency_trees(table, self.dependence, self.knowledge)]

    @cached_property
    def acyclic(self) -> tuple[Parents, list[DeletedEdge]]:
        parents, broken = break_cycles(self.tree_gains, self.dependence, self.knowledge, self.k)
        parents, shed = shed_parents(parents, self.table, self.dependence.information, self.knowledge)
        return parents, broken + shed

    @cached_property
    def ground(self) -> Ground:
        neighbours = [tuple(sorted(gains, key=gains.__getitem__, reverse=True)) for gains in self.tree_gains]
        return starting_ground(self.table.sizes, self.knowledge, neighbours, self.dependence.information)

    @cached_property
    def parents(self) -> Parents:
        if not self.refine:
            return self.acyclic[0]
        explored = best_explored(self.sample, self.ground, self.acyclic[0], self.kicks, self.seed)
        finish = without_chance_edges if self.sample.rows == self.table.rows else settle
        return finish(self.table, explored, self.knowledge)

    def deleted(self, final: Parents) -> tuple[DeletedEdge, ...]:
        """The dependency network's edges that the final graph lacks."""
        start, deleted = self.acyclic
        rescored = [
            DeletedEdge(p, child, "scored better the other way" if child in final[p] else "did not improve the score")
            for child, family in enumerate(start)
            for p in family
        ]
        return tuple(edge for edge in deleted + rescored if edge.parent not in final[edge.child])

    def resampled(self, resamples: int) -> list[Parents]:
        """The graph of each of several bootstrap resamples of the sample."""
        runner, seeds = self.table.runner, [stream(self.seed, f"resample {n}") for n in range(resamples)]
        if not self.refine:
            tables = (self.sample.map("resample", _resample, seed, label="Resampling") for seed in seeds)
            return [replace(self, table=table).parents for table in tables]
        ground = runner.share(self.ground)
        tasks = [runner.task("member", _explore_resample, self.sample.blocks[0], ground, seed) for seed in seeds]
        return runner.compute(tasks, "Searching resamples")


def _resample(block: Block, seed: int) -> Block:
    return block.take(np.sort(np.random.default_rng(seed).integers(block.rows, size=block.rows)))


def _explore_resample(block: Block, ground: Ground, seed: int) -> Parents:
    """From a random order, so that no resample starts out agreeing with the full data."""
    shuffled = np.random.default_rng(seed).permutation(len(ground.sizes)).tolist()
    order = np.argsort(positions(shuffled, ground.knowledge)).tolist()
    return explore(_resample(block, seed), ground, ground.knowledge.required, order, _RESAMPLE_KICKS, seed).parents
