"""Finds lookups between many labels, such as a city's country, which the search would miss.

BIC charges for every entry of their table, though rows fill few. Here each row is predicted from the others instead.
"""

from dataclasses import replace

import networkx as nx
import numpy as np

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.counts.reductions import family_counts
from pgm_dask.network.knowledge import Knowledge

_FEWEST_PARAMETERS = 64  # BIC is fair to a smaller table
_TRIED = 3  # parents for each variable
_LEAST_GAIN, _CHANCE_GAIN = 0.1, 10  # nats a row, and nats: less is not worth so large a table
_STRENGTHS = np.array([0.25, 1, 4, 16, 64])[:, None]  # of smoothing, in rows


def with_lookups(table: CodedTable, information: Floats, knowledge: Knowledge) -> Knowledge:
    """Requires an edge wherever a parent that BIC refuses predicts a variable clearly better than any that it takes."""
    sizes, rows, tried, to_beat = table.sizes, table.rows, [], {}
    observed = np.array([1 - variable.nulls / table.schema.rows for variable in table.schema])
    for child in np.flatnonzero((sizes - 1) * (sizes.max() - 1) >= _FEWEST_PARAMETERS).tolist():
        parameters, nats = (sizes - 1) * (sizes[child] - 1), information[child] * knowledge.allowed[child]
        gain = rows * observed * observed[child] * nats  # on the rows that have both
        is_refused = (parameters >= _FEWEST_PARAMETERS) & (2 * gain < parameters * np.log(rows))
        to_beat[child] = nats[~is_refused].max(initial=0) + _LEAST_GAIN + _CHANCE_GAIN / rows
        best = np.argsort(-nats * is_refused, kind="stable")[:_TRIED].tolist()
        tried += [(parent, child) for parent in best if is_refused[parent] and nats[parent] > to_beat[child]]
    if not tried or not knowledge.max_parents:
        return knowledge
    counts = family_counts(table, tried, "Testing lookups", weighted=False)  # or a heavy row would predict itself
    gains = dict(zip(tried, map(_gain, counts), strict=True))
    required = list(knowledge.required)
    graph = nx.DiGraph({child: list(parents) for child, parents in enumerate(required)})  # from children to parents
    for parent, child in sorted(tried, key=lambda edge: (sizes[edge[0]] < sizes[edge[1]], -gains[edge])):
        if gains[parent, child] > to_beat[child] and not required[child] and not nx.has_path(graph, parent, child):
            required[child] = (parent,)
            graph.add_edge(child, parent)
    return replace(knowledge, required=required)


def _gain(counts: Ints) -> float:
    """Nats a row that the parent adds, with each row left out in turn. `counts` is (parent's bins, child's bins)."""
    parents, children = np.nonzero(counts)
    seen, rows, marginal = counts[parents, children], counts.sum(axis=1), counts.sum(axis=0) / max(counts.sum(), 1)
    ratios = ((seen - 1) / marginal[children] + _STRENGTHS) / (rows[parents] - 1 + _STRENGTHS)
    return float((np.log(ratios) @ seen).max() / max(counts.sum(), 1))
