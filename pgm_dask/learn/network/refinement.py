"""Refines a graph by BIC: explores on a sample, then settles on all rows in a few rounds."""

from functools import partial

import networkx as nx

from pgm_dask.core.draws import stream
from pgm_dask.engine.table import Table
from pgm_dask.learn.network.dependence import family_information
from pgm_dask.learn.network.edge_gains import edge_gains, prune
from pgm_dask.learn.network.exploration import Explored, Ground, explore
from pgm_dask.learn.network.knowledge import Knowledge, Parents
from pgm_dask.trees.network import parents_first

_SEARCHES = 2  # a fixed number, so that the size of the cluster cannot change the result
_SETTLING_ROUNDS = 3


def best_explored(sample: Table, ground: Ground, start: Parents, kicks: int, seed: int) -> Explored:
    shared, order = sample.runner.share(ground), parents_first(start)
    tasks = [
        sample.runner.task(
            "search", explore, sample.blocks[0], shared, start, order, kicks, stream(seed, f"search {n}")
        )
        for n in range(_SEARCHES)
    ]
    found: list[Explored] = sample.runner.compute(tasks, "Searching for the best graph")
    return max(found, key=lambda explored: explored.score)


def without_chance_edges(table: Table, explored: Explored, knowledge: Knowledge) -> Parents:
    """For a search that saw all rows. BIC's penalty ignores how many pairs were tried."""
    return prune(explored.parents, knowledge, partial(family_information, table, label="Testing edges"), level=1)


def settle(table: Table, explored: Explored, knowledge: Knowledge) -> Parents:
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
