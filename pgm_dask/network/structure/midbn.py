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
from pgm_dask.network.counts.reductions import PairTests, screened_pair_tests
from pgm_dask.network.diagnostics import DeletedEdge
from pgm_dask.network.graph import Parents
from pgm_dask.network.knowledge import Knowledge, positions
from pgm_dask.network.structure.cycles import break_cycles, shed_parents
from pgm_dask.network.structure.exploration import CandidateParents, explore, starting_candidates
from pgm_dask.network.structure.joint_parents import Triple, hidden_triples, with_joint_parents
from pgm_dask.network.structure.lookups import with_lookups
from pgm_dask.network.structure.parts import Part, rejoined, separate_parts
from pgm_dask.network.structure.refinement import best_explored, settle, without_chance_edges

SAMPLE_ROWS = 2**17  # what one task explores on
_SETTLED_SAMPLE_ROWS = 2**15  # enough where settling on all rows follows, and finds the weaker edges
_EXPLORED_VALUES = 2**24  # rows x variables, past which a search of all rows costs more than all other steps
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
        return screened_pair_tests(self.table, stream(self.seed, "screen"))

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
    def parts(self) -> dict[Part, CandidateParents]:
        neighbours = [tuple(sorted(gains, key=gains.__getitem__, reverse=True)) for gains in self.tree_gains]
        return {
            part: self._candidates(part, neighbours)
            for part in separate_parts(self.dependence, self.knowledge.required)
        }

    def _candidates(self, part: Part, neighbours: Parents) -> CandidateParents:
        sizes, strength = self.table.sizes[list(part.variables)], self.dependence.information
        return starting_candidates(
            sizes,
            part.knowledge(self.knowledge),
            part.families(neighbours),
            strength[np.ix_(part.variables, part.variables)],
        )

    @cached_property
    def triples(self) -> list[Triple]:
        return hidden_triples(self.sample, self.dependence) if self.refine and not self.knowledge.is_complete else []

    @cached_property
    def parents(self) -> Parents:
        if not self.refine:
            return self.acyclic[0]
        return with_joint_parents(self.table, self._refined(), self.triples, self.knowledge)

    def _refined(self) -> Parents:
        sample = self.sample
        is_large = sample.rows < self.table.rows or sample.rows * len(self.table.schema) > _EXPLORED_VALUES
        if is_large and not sample.has_nulls:
            sample = sample.sample(_SETTLED_SAMPLE_ROWS, stream(self.seed, "explore"))
        explored = best_explored(sample, self.parts, self.acyclic[0], self.perturbations, self.seed)
        if sample.rows == self.table.rows:  # BIC's penalty ignores how many pairs were tried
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
            block, shared = self.sample.blocks[0], runner.share(self.parts)
            tasks = [runner.task("member", _explore_resample, block, shared, seed) for seed in seeds]
            graphs = runner.compute(tasks, "Searching resamples")
        else:
            tables = (self.sample.map("resample", resample, seed, label="Resampling") for seed in seeds)
            graphs = [replace(self, table=table).parents for table in tables]
        graphs = [without_chance_edges(self.table, graph, self.knowledge) for graph in graphs]
        return [with_joint_parents(self.table, graph, self.triples, self.knowledge) for graph in graphs]


def resample(block: Block, seed: int) -> Block:
    """With replacement. Rows with weights are drawn by them, as many as are effective."""
    if block.weights is not None:
        rows = np.random.default_rng(seed).choice(
            block.rows, math.ceil(block.weights.sum()), p=normalised(block.weights)
        )
        return replace(block, weights=None).take(np.sort(rows))
    return block.take(np.sort(np.random.default_rng(seed).integers(block.rows, size=block.rows)))


def _explore_resample(block: Block, parts: dict[Part, CandidateParents], seed: int) -> Parents:
    """From a random order, so that no resample starts out agreeing with the full data."""
    block, found = resample(block, seed), []
    for part, own in parts.items():
        shuffled = np.random.default_rng(seed).permutation(len(own.sizes)).tolist()
        order = np.argsort(positions(shuffled, own.knowledge)).tolist()
        found.append(explore(part.block(block), own, own.knowledge.required, order, _RESAMPLE_PERTURBATIONS, seed))
    return rejoined(list(parts), [explored.parents for explored in found])
