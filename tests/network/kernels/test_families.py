import itertools
import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm_dask.learning.blocks import Block
from pgm_dask.network.counts.contingency import Families, count
from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.structure.order_search import OrderSearch


def naive_table(codes, sizes, family):
    table = np.zeros([sizes[member] + 1 for member in family], np.int64)
    np.add.at(table, tuple(codes[list(family)]), 1)
    return table[(slice(-1),) * len(family)]


def naive_bic(codes, sizes, child, parents):
    joint = Counter(map(tuple, codes[[*parents, child]].T.tolist()))
    contexts = Counter(map(tuple, codes[list(parents)].T.tolist()))
    fit = sum(rows * math.log(rows / contexts[key[:-1]]) for key, rows in joint.items())
    return fit - math.prod(sizes[list(parents)]) * (sizes[child] - 1) * math.log(codes.shape[1]) / 2


@given(
    sizes=st.lists(st.sampled_from([1, 2, 2, 3, 5, 16, 17, 255]), min_size=1, max_size=6),
    rows=st.sampled_from([1, 63, 64, 65, 2049, 70_000]),
    seed=st.integers(0, 2**32),
)
def test_counts_by_bits_and_by_rows_equal_naive_ones(sizes, rows, seed):
    rng, sizes = np.random.default_rng(seed), np.array(sizes)
    codes = np.array([rng.integers(size + rng.integers(2), size=rows) for size in sizes], np.uint8)  # some have nulls
    drawn = (rng.permutation(len(sizes))[: rng.integers(1, 5)].tolist() for _ in range(12))
    members = [[0], *(family for family in drawn if sizes[family].prod() < 10**5)]
    families = Families.of(members, sizes)
    for family, table in zip(members, families.tables(count(Block(0, codes), families)), strict=True):
        np.testing.assert_array_equal(table, naive_table(codes, sizes, family))


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_best_of_all_graphs(seed):
    rng = np.random.default_rng(seed)
    sizes, codes = rng.integers(2, 4, 5), np.zeros((5, 1500), np.uint8)
    for child, size in enumerate(sizes):
        parents = rng.permutation(child)[:2]
        table = rng.dirichlet(np.full(size, 0.5), tuple(sizes[parents]))[tuple(codes[parents])]
        codes[child] = np.minimum((table.cumsum(axis=-1) < rng.random((1500, 1))).sum(axis=1), size - 1)
    others = [[other for other in range(5) if other != child] for child in range(5)]
    scores = [
        {
            parents: naive_bic(codes, sizes, child, parents)
            for n in range(5)
            for parents in itertools.combinations(row, n)
        }
        for child, row in enumerate(others)
    ]
    best = max(
        sum(max(s for parents, s in scores[v].items() if set(parents) <= set(order[:i])) for i, v in enumerate(order))
        for order in itertools.permutations(range(5))
    )

    parents, order, score = OrderSearch(codes, sizes, Knowledge.none(5), rng).run(
        others, [4, 3, 2, 1, 0], perturbations=40
    )

    assert score == pytest.approx(sum(scores[child][family] for child, family in enumerate(parents)), abs=0.01)
    assert score == pytest.approx(best, abs=0.01)
    assert sorted(order) == list(range(5))
    assert nx.is_directed_acyclic_graph(nx.DiGraph(dict(enumerate(parents))))
