"""The steps from a coded table to an acyclic graph, in order."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgm_dask.core.arrays import normalised
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.counts.column_trees import dependency_trees
from pgm_dask.network.counts.reductions import PairTests, pair_tests
from pgm_dask.network.diagnostics import DeletedEdge
from pgm_dask.network.graph import Parents
from pgm_dask.network.knowledge import Knowledge, positions
from pgm_dask.network.structure.cycles import break_cycles, shed_parents
from pgm_dask.network.structure.exploration import CandidateParents, explore, starting_candidates
from pgm_dask.network.structure.lookups import with_lookups
from pgm_dask.network.structure.refinement import best_explored, settle, without_chance_edges

SAMPLE_ROWS = 2**17  # what one task explores on
_SEEDING_ROWS = 2**14  # enough for trees whose edges only start the search
_RESAMPLE_PERTURBATIONS = 2


@dataclass(frozen=True, eq=False)
class Structure:
    """Each step runs when its result is first needed."""

    table: CodedTable
    stated: Knowledge
    k: int
    refine: bool
    seed: int
    perturbations: int = 4  # for each variable, in each pass of a search

    @cached_property
    def sample(self) -> CodedTable:
        return self.table.sample(SAMPLE_ROWS, stream(self.seed, "sample"))

    @cached_property
    def dependence(self) -> PairTests:
        return pair_tests(self.table)

    @cached_property
    def knowledge(self) -> Knowledge:
        return with_lookups(self.table, self.dependence.information, self.stated) if self.refine else self.stated

    @cached_property
    def tree_gains(self) -> list[dict[int, float]]:
        if self.knowledge.is_complete:
            return [{} for _ in self.table.sizes]
        table = self.sample.sample(_SEEDING_ROWS, stream(self.seed, "seeding")) if self.refine else self.table
        return [tree.gain_by_parent() for tree in dependency_trees(table, self.dependence, self.knowledge)]

    @cached_property
    def acyclic(self) -> tuple[Parents, list[DeletedEdge]]:
        parents, broken = break_cycles(self.tree_gains, self.dependence, self.knowledge, self.k)
        parents, shed = shed_parents(parents, self.table, self.dependence.information, self.knowledge)
        return parents, broken + shed

    @cached_property
    def candidates(self) -> CandidateParents:
        neighbours = [tuple(sorted(gains, key=gains.__getitem__, reverse=True)) for gains in self.tree_gains]
        return starting_candidates(self.table.sizes, self.knowledge, neighbours, self.dependence.information)

    @cached_property
    def parents(self) -> Parents:
        if not self.refine:
            return self.acyclic[0]
        explored = best_explored(self.sample, self.candidates, self.acyclic[0], self.perturbations, self.seed)
        if self.sample.rows == self.table.rows:  # BIC's penalty ignores how many pairs were tried
            return without_chance_edges(self.table, explored.parents, self.knowledge, level=1)
        return settle(self.table, explored, self.knowledge, self.dependence)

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
        """The graph of each of several bootstrap resamples of the sample.

        A resample's repeated rows make chance look like dependence, so its edges must also hold in the table itself.
        """
        runner, seeds = self.table.runner, [stream(self.seed, f"resample {n}") for n in range(resamples)]
        if self.refine:
            block, candidates = self.sample.blocks[0], runner.share(self.candidates)
            tasks = [runner.task("member", _explore_resample, block, candidates, seed) for seed in seeds]
            graphs = runner.compute(tasks, "Searching resamples")
        else:
            tables = (self.sample.map("resample", resample, seed, label="Resampling") for seed in seeds)
            graphs = [replace(self, table=table).parents for table in tables]
        return [without_chance_edges(self.table, graph, self.knowledge) for graph in graphs]


def resample(block: Block, seed: int) -> Block:
    """With replacement. Rows with weights are drawn by them, as many as are effective."""
    if block.weights is not None:
        rows = np.random.default_rng(seed).choice(
            block.rows, math.ceil(block.weights.sum()), p=normalised(block.weights)
        )
        return replace(block, weights=None).take(np.sort(rows))
    return block.take(np.sort(np.random.default_rng(seed).integers(block.rows, size=block.rows)))


def _explore_resample(block: Block, candidates: CandidateParents, seed: int) -> Parents:
    """From a random order, so that no resample starts out agreeing with the full data."""
    shuffled = np.random.default_rng(seed).permutation(len(candidates.sizes)).tolist()
    order = np.argsort(positions(shuffled, candidates.knowledge)).tolist()
    return explore(
        resample(block, seed), candidates, candidates.knowledge.required, order, _RESAMPLE_PERTURBATIONS, seed
    ).parents
