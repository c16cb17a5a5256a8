"""Refines a graph by BIC: explores on a sample, then settles on all rows in a few rounds."""

from functools import partial

import networkx as nx

from pgm_dask.core.seeds import stream
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.graph import Parents, parents_first
from pgm_dask.network.structure.edge_gains import edge_gains, prune
from pgm_dask.network.structure.exploration import CandidateParents, Explored, explore
from pgm_dask.network.structure.knowledge import Knowledge
from pgm_dask.network.structure.reductions import family_information

_SEARCHES = 2  # a fixed number, so that the size of the cluster cannot change the result
_SETTLING_ROUNDS = 3


def best_explored(
    sample: CodedTable, candidates: CandidateParents, start: Parents, perturbations: int, seed: int
) -> Explored:
    shared, order = sample.runner.share(candidates), parents_first(start)
    tasks = [
        sample.runner.task(
            "search", explore, sample.blocks[0], shared, start, order, perturbations, stream(seed, f"search {n}")
        )
        for n in range(_SEARCHES)
    ]
    found: list[Explored] = sample.runner.compute(tasks, "Searching for the best graph")
    return max(found, key=lambda explored: explored.score)


def without_chance_edges(table: CodedTable, explored: Explored, knowledge: Knowledge) -> Parents:
    """For a search that saw all rows. BIC's penalty ignores how many pairs were tried."""
    return prune(explored.parents, knowledge, partial(family_information, table, label="Testing edges"), level=1)


def settle(table: CodedTable, explored: Explored, knowledge: Knowledge) -> Parents:
    """More rows reveal weaker edges. A round gives each variable its best new parent that makes no cycle."""
    measure = partial(family_information, table, label="Settling on all rows")
    graph = nx.DiGraph({child: [] for child in range(len(explored.parents))})
    graph.add_edges_from((parent, child) for child, family in enumerate(explored.parents) for parent in family)
    unsettled = list(graph)
    for _ in range(_SETTLING_ROUNDS):
        trials = [(child, tuple(sorted(graph.pred[child])), explored.promising[child]) for child in unsettled]
        additions = [
            (-gain, parent, child)
            for child, found in zip(
                unsettled, edge_gains(trials, table.sizes, knowledge, measure, table.rows), strict=True
            )
            for parent, gain in zip(found.parents.tolist(), found.net_gains.tolist(), strict=True)
            if gain > 0
        ]
        unsettled = []
        for _, parent, child in sorted(additions):
            if child not in unsettled and not nx.has_path(graph, child, parent):
                graph.add_edge(parent, child)
                unsettled.append(child)
    return prune([tuple(sorted(graph.pred[child])) for child in graph], knowledge, measure)
