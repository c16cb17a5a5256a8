"""The first half of refinement: a thorough search on a bounded sample, inside one task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints
from pgm_dask.core.block import Block
from pgm_dask.learn.network import nulls
from pgm_dask.learn.network.edge_gains import EdgeGains, edge_gains, prune
from pgm_dask.learn.network.knowledge import Knowledge, Parents
from pgm_dask.learn.network.orders import OrderSearch
from pgm_dask.learn.network.parameters import table_cpds
from pgm_dask.stats.contingency import Families, count
from pgm_dask.stats.information import measure_block

_PASSES = 3  # of searching, then widening the candidates
_STRONGEST, _RESERVES = 4, 64  # by mutual information
_STRUCTURAL_EM_STEPS = 8
_PROMISING = 6  # additions to each family that are kept for trying on all rows


@dataclass(frozen=True, eq=False)
class Ground:
    """Where a search may look."""

    sizes: Ints
    knowledge: Knowledge
    candidates: Parents  # searched from the start, best first
    reserves: Parents  # each joins the candidates if adding it to a final family would gain


@dataclass(frozen=True)
class Explored:
    parents: Parents
    order: list[int]
    score: float
    promising: Parents


def explore(block: Block, ground: Ground, start: Parents, order: list[int], kicks: int, seed: int) -> Explored:
    """`start` is a graph that `order` fits; it is the first model for drawing nulls. `kicks` is for each variable."""
    rng = np.random.default_rng(seed)
    if not (block.codes.max(axis=1) == ground.sizes).any():
        return _search(block.codes, ground, order, kicks, _PASSES, rng)
    # Structural EM. Drawn values echo the edges that they were drawn from, so an edge must also hold in observed ones.
    filled, parents, observed = block.codes.copy(), start, partial(measure_block, block, ground.sizes)
    for step in range(_STRUCTURAL_EM_STEPS):
        families = Families.of([(*family, child) for child, family in enumerate(parents)], ground.sizes)
        for sweeps in (2, 2):
            counts = families.tables(count(Block(0, filled), families))
            nulls.advance(block, filled, table_cpds(parents, counts, True), int(rng.integers(2**62)), sweeps)
        found = _search(filled, ground, order, kicks // 4, 1 + (step == 0), rng)
        parents, order = prune(found.parents, ground.knowledge, observed), found.order
        candidates = [
            tuple({*family, *more[:1], *known})
            for family, more, known in zip(parents, found.promising, ground.candidates, strict=True)
        ]
        ground = Ground(ground.sizes, ground.knowledge, _both_ways(candidates, ground.knowledge), ground.reserves)
    return Explored(parents, order, found.score, found.promising)


def _search(
    codes: Codes, ground: Ground, order: list[int], kicks: int, passes: int, rng: np.random.Generator
) -> Explored:
    search = OrderSearch(codes, ground.sizes, ground.knowledge, rng)
    measure, candidates = partial(measure_block, Block(0, codes), ground.sizes), ground.candidates
    additions: dict[tuple[int, tuple[int, ...]], EdgeGains] = {}  # by family, so that an unchanged one is counted once
    for _ in range(passes):
        parents, order, score = search.run(candidates, order, kicks * len(order))
        changed = [family for family in enumerate(parents) if family not in additions]
        near = _two_steps_away(parents)
        trials = [(child, family, sorted({*ground.reserves[child], *near[child]})) for child, family in changed]
        additions |= zip(
            changed, edge_gains(trials, ground.sizes, ground.knowledge, measure, len(codes[0])), strict=True
        )
        gains = [additions[family] for family in enumerate(parents)]
        gaining = [
            (*family, *found.gaining(), *known) for family, found, known in zip(parents, gains, candidates, strict=True)
        ]
        candidates = _both_ways(gaining, ground.knowledge)
    return Explored(parents, order, score, [found.most_promising(_PROMISING) for found in gains])


def starting_ground(sizes: Ints, knowledge: Knowledge, neighbours: Parents, strength: Floats) -> Ground:
    """Candidates are a variable's neighbours in the dependency network and its few strongest by mutual information."""
    ranked = np.argsort(-np.where(knowledge.allowed, strength, -1), axis=1, kind="stable")[:, :_RESERVES].tolist()
    candidates = [(*known, *strongest[:_STRONGEST]) for known, strongest in zip(neighbours, ranked, strict=True)]
    return Ground(sizes, knowledge, _both_ways(candidates, knowledge), [tuple(row) for row in ranked])


def _both_ways(candidates: Sequence[Sequence[int]], knowledge: Knowledge) -> Parents:
    """An edge can be reversed only if each end is the other's candidate."""
    rows = [dict.fromkeys(row) for row in candidates]
    for child, row in enumerate(candidates):
        for parent in row:
            rows[parent].setdefault(child)
    return [tuple(parent for parent in row if knowledge.allowed[child, parent]) for child, row in enumerate(rows)]


def _two_steps_away(parents: Parents) -> list[set[int]]:
    """A variable's co-parents and its parents' parents, which mutual information may not show."""
    near: list[set[int]] = [set() for _ in parents]
    for child, family in enumerate(parents):
        for parent in family:
            near[parent].update(family)
            near[child].update(parents[parent])
    return near
