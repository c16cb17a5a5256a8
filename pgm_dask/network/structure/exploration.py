"""The first half of refinement: a thorough search on a bounded sample, inside one task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints, top
from pgm_dask.learning.blocks import Block
from pgm_dask.network.counts.contingency import Families, count, measure_block
from pgm_dask.network.graph import Parents
from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.parameters import nulls
from pgm_dask.network.parameters.table_fit import plain_tables
from pgm_dask.network.structure.edge_gains import EdgeGains, edge_gains, prune
from pgm_dask.network.structure.order_search import OrderSearch

_PASSES = 3  # of searching, then widening the candidates
_STRONGEST, _RESERVES = 4, 64  # by mutual information
_ROUGH_ROWS = 2**13
_MANY_VARIABLES = 128  # with fewer, perturbations on all rows are cheap enough to make in any case
_STRUCTURAL_EM_STEPS = 8
_PROMISING = 6  # additions to each family that are kept for trying on all rows


@dataclass(frozen=True, eq=False)
class CandidateParents:
    """Where a search may look."""

    sizes: Ints
    knowledge: Knowledge
    active: Parents  # searched from the start, best first
    reserves: Parents  # each joins the candidates if adding it to a final family would gain

    def widened(self, first: Sequence[Sequence[int]]) -> "CandidateParents":
        rows = [(*new, *known) for new, known in zip(first, self.active, strict=True)]
        return replace(self, active=_both_ways(rows, self.knowledge))


@dataclass(frozen=True)
class Explored:
    parents: Parents
    order: list[int]
    score: float
    promising: Parents


def explore(
    block: Block, candidates: CandidateParents, start: Parents, order: list[int], perturbations: int, seed: int
) -> Explored:
    """`start`, a graph that `order` fits, draws the first nulls. `perturbations` are counted for each variable."""
    rng = np.random.default_rng(seed)
    if (block.codes.max(axis=1) == candidates.sizes).any():
        return _structural_em(block, candidates, start, order, perturbations // 4, rng)
    if block.rows >= 2 * _ROUGH_ROWS:  # perturbations are many times cheaper on fewer rows, which show the strong edges
        rough = _search(
            block.codes[:, :: block.rows // _ROUGH_ROWS].copy(), candidates, order, perturbations, _PASSES, rng
        )
        candidates, order, perturbations = candidates.widened(_blankets(rough.parents)), rough.order, perturbations // 4
        if (
            len(order) > _MANY_VARIABLES
            and (climbed := _search(block.codes, candidates, order, 0, 1, rng)).parents == rough.parents
        ):
            return climbed  # more rows changed nothing
    return _search(block.codes, candidates, order, perturbations, _PASSES, rng)


def _structural_em(
    block: Block,
    candidates: CandidateParents,
    parents: Parents,
    order: list[int],
    perturbations: int,
    rng: np.random.Generator,
) -> Explored:
    """Drawn values echo the edges that they were drawn from, so an edge must also hold in the observed ones."""
    filled, observed = block.codes.copy(), partial(measure_block, block, candidates.sizes)
    for step in range(_STRUCTURAL_EM_STEPS):
        families = Families.of([(*family, child) for child, family in enumerate(parents)], candidates.sizes)
        for sweeps in (2, 2):
            counts = families.tables(count(Block(0, filled), families))
            nulls.advance(block, filled, plain_tables(parents, counts), int(rng.integers(2**62)), sweeps)
        found = _search(filled, candidates, order, perturbations, 1 + (step == 0), rng)
        parents, order = prune(found.parents, candidates.knowledge, observed), found.order
        candidates = candidates.widened(
            [(*near, *more[:1]) for near, more in zip(parents, found.promising, strict=True)]
        )
    return Explored(parents, order, found.score, found.promising)


def _search(
    codes: Codes,
    candidates: CandidateParents,
    order: list[int],
    perturbations: int,
    passes: int,
    rng: np.random.Generator,
) -> Explored:
    """Between passes the candidates widen. A pass that gains nothing is the last."""
    search = OrderSearch(codes, candidates.sizes, candidates.knowledge, rng)
    measure, score = partial(measure_block, Block(0, codes), candidates.sizes), -np.inf
    additions: dict[tuple[int, tuple[int, ...]], EdgeGains] = {}  # by family, so that an unchanged one is counted once
    for _ in range(passes):
        before, (parents, order, score) = score, search.run(candidates.active, order, perturbations * len(order))
        blankets, changed = _blankets(parents), [family for family in enumerate(parents) if family not in additions]
        trials = [
            (
                child,
                family,
                sorted(set(candidates.reserves[child]).union(blankets[child], *(parents[p] for p in family))),
            )
            for child, family in changed
        ]
        found = edge_gains(trials, candidates.sizes, candidates.knowledge, measure, codes.shape[1])
        additions |= zip(changed, found, strict=True)
        gains = [additions[family] for family in enumerate(parents)]
        if score <= before:
            break
        candidates = candidates.widened(
            [(*near, *more.worth_searching()) for near, more in zip(blankets, gains, strict=True)]
        )
    return Explored(parents, order, score, [more.most_promising(_PROMISING) for more in gains])


def starting_candidates(sizes: Ints, knowledge: Knowledge, neighbours: Parents, strength: Floats) -> CandidateParents:
    """Candidates are a variable's neighbours in the dependency network and its few strongest by mutual information."""
    ranked = [top(np.where(*row, -1), _RESERVES).tolist() for row in zip(knowledge.allowed, strength, strict=True)]
    candidates = [(*known, *strongest[:_STRONGEST]) for known, strongest in zip(neighbours, ranked, strict=True)]
    return CandidateParents(sizes, knowledge, _both_ways(candidates, knowledge), [tuple(row) for row in ranked])


def _both_ways(candidates: Sequence[Sequence[int]], knowledge: Knowledge) -> Parents:
    """An edge can be reversed only if each end is the other's candidate."""
    rows = [dict.fromkeys(row) for row in candidates]
    for child, row in enumerate(candidates):
        for parent in row:
            rows[parent].setdefault(child)
    return [tuple(parent for parent in row if knowledge.allowed[child, parent]) for child, row in enumerate(rows)]


def _blankets(parents: Parents) -> Parents:
    """Each variable's parents, then its co-parents. Turning an edge needs those, and no pair's table shows them."""
    rows = [dict.fromkeys(family) for family in parents]
    for family in parents:
        for parent in family:
            rows[parent].update(dict.fromkeys(family))
    return [tuple(row) for row in rows]
