"""Parents that matter only together. The search adds one parent at a time, and so would take neither."""

import warnings
from collections.abc import Sequence
from itertools import permutations

import networkx as nx
import numpy as np

from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Bools, Ints
from pgm_dask.core.errors import DataWarning, users_line
from pgm_dask.core.words import listed
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.interactions import MOST_TERMS, interacting_triples
from pgm_dask.network.counts.column_trees import ordered_variables
from pgm_dask.network.counts.reductions import PairTests, family_information
from pgm_dask.network.graph import Parents
from pgm_dask.network.knowledge import Knowledge, table_cells
from pgm_dask.network.structure.edge_gains import SIGNIFICANCE
from pgm_dask.network.structure.order_search import learned_table_limit

Triple = tuple[int, ...]

_ROWS = 2**12  # they show an interaction that moves a rate by about 0.05
_LABEL_TERMS = 4  # a variable's commonest labels each have a term
_UNRELATED = 0.002  # nats a row, a correlation of 0.06: a search might not take so weak a first step
_MOST_TRIPLES = 8


def hidden_triples(sample: CodedTable, dependence: PairTests) -> list[Triple]:
    """Strongest first. In a wide table, only among the variables that go least with any one other."""
    strongest = [np.delete(row, v).max(initial=0) for v, row in enumerate(dependence.information)]
    tried = np.argsort(strongest, kind="stable")[:MOST_TERMS]
    nats, p_values = (matrix[np.ix_(tried, tried)] for matrix in dependence)
    arguments = tried, sample.sizes, ordered_variables(sample), (nats < _UNRELATED) | (p_values > SIGNIFICANCE)
    (found,) = sample.runner.compute(
        [sample.runner.task("search", _triples, *sample.blocks, *arguments)], "Looking for interactions"
    )
    return list(found)


def _triples(block: Block, tried: Ints, sizes: Ints, ordered: Bools, unrelated: Bools) -> list[Triple]:
    codes, terms = block.codes[tried, :: -(-block.rows // _ROWS)], []
    for place, (own, size) in enumerate(zip(codes, sizes[tried].tolist(), strict=True)):
        shares = np.bincount(own, minlength=size)[:size] / max(int(np.sum(own < size)), 1)
        labels = np.eye(size)[np.argsort(-shares, kind="stable")[: min(size - 1, _LABEL_TERMS)]]
        for rank, values in enumerate([shares.cumsum() - shares / 2] if ordered[tried[place]] else labels):
            terms.append((rank, place, np.append(values - values @ shares, 0).astype(np.float32)))
    terms = sorted(terms, key=lambda term: term[:2])[:MOST_TERMS]
    places = np.array([place for _, place, _ in terms], int)
    values = np.array([values[codes[place]] for _, place, values in terms]).reshape(-1, codes.shape[1])
    triples, squares = interacting_triples(values, places, unrelated[np.ix_(places, places)])
    ranked = tried[places[triples[np.argsort(-squares, kind="stable")]]]
    return [*dict.fromkeys(map(tuple, np.sort(ranked).tolist()))][:_MOST_TRIPLES]


def with_joint_parents(table: CodedTable, parents: Parents, triples: Sequence[Triple], knowledge: Knowledge) -> Parents:
    """Makes two of each triple parents of the third, in the way that gains most by BIC on all rows, if any does."""
    parents, sizes = list(parents), table.sizes.tolist()
    for triple in triples:
        if _are_in_one_family(triple, parents):
            continue
        graph, moves = nx.DiGraph(dict(enumerate(parents))), []  # from children to parents
        for child, *others in (order for order in permutations(triple) if order[1] < order[2]):
            family = (*parents[child], *(new := [v for v in others if v not in parents[child]]))
            fits = table_cells(sizes, (*family, child)) <= learned_table_limit(table.rows)
            is_open = all(knowledge.allowed[child, v] and not nx.has_path(graph, v, child) for v in new)
            if fits and is_open and len(family) <= knowledge.max_parents:
                steps = [(*family[:end], child) for end in range(len(parents[child]) + 1, len(family) + 1)]
                found = family_information(table, steps, "Testing edges")
                parameters = (table_cells(sizes, family) - table_cells(sizes, parents[child])) * (sizes[child] - 1)
                # Rounded, so that equivalent graphs tie and the first name wins.
                moves.append((round(found.gain.sum() - parameters * np.log(table.rows) / 2, 3), -child, family))
        if moves and (best := max(moves))[0] > 0:
            parents[-best[1]] = tuple(sorted(best[2]))
    return parents


def warn_of_missed(schema: Schema, parents: Parents, triples: Sequence[Triple], cpd: str) -> None:
    """For CPDs other than tables, which are built one parent or one split at a time."""
    if missed := [triple for triple in triples if not _are_in_one_family(triple, parents)]:
        names = listed([repr(tuple(schema[v].name for v in triple)) for triple in missed])
        warnings.warn(
            f'Some columns depend on each other in a way that shows only in all three together, and cpd="{cpd}" misses '
            f"it: {names}. For questions on them, use the default CPDs or learn_jpt.",
            DataWarning,
            stacklevel=users_line(),
        )


def _are_in_one_family(triple: Triple, parents: Parents) -> bool:
    return any({child, *family}.issuperset(triple) for child, family in enumerate(parents))
