import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgm_dask.network.counts.reductions import PairTests
from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.structure.cycles import break_cycles


def broken(strengths, k=5, independent=()):
    """Each edge's strength is both its gain and its mutual information."""
    size = max(map(max, strengths)) + 1
    gains, information, p_values = [{} for _ in range(size)], np.zeros((size, size)), np.zeros((size, size))
    for (parent, child), strength in strengths.items():
        gains[child][parent] = information[parent, child] = information[child, parent] = strength
    for edge in independent:
        p_values[edge] = 0.5
    parents, deleted = break_cycles(gains, PairTests(information, p_values), Knowledge.none(size), k)
    kept = {(parent, child) for child, family in enumerate(parents) for parent in family}
    return kept, {(edge.parent, edge.child): edge.reason for edge in deleted}


def test_a_two_way_pair_keeps_the_direction_that_gains_more():
    assert broken({(0, 1): 1, (1, 0): 2}) == ({(1, 0)}, {(0, 1): "the weaker direction of a two-way pair"})


def test_an_independent_pair_is_dropped():
    assert broken({(0, 1): 1}, independent=[(0, 1)]) == (set(), {(0, 1): "independent by the G-test"})


@pytest.mark.parametrize(("k", "kept"), [(1, {(0, 1), (2, 3), (3, 0)}), (2, {(0, 1), (2, 3)}), (5, {(2, 3)})])
def test_a_cycle_loses_its_k_weakest_and_never_its_strongest(k, kept):
    assert broken({(0, 1): 3, (1, 2): 1, (2, 3): 4, (3, 0): 2}, k)[0] == kept


def test_shorter_cycles_go_first():
    strengths = {(0, 1): 1, (1, 2): 5, (2, 3): 2, (3, 0): 5, (3, 1): 5}  # both cycles hold 2 -> 3
    assert broken(strengths, k=1)[1] == {(2, 3): "among the weakest in a cycle of 3"}


@given(st.dictionaries(st.permutations(range(8)).map(lambda p: tuple(p[:2])), st.integers(1, 5), min_size=1))
def test_no_cycle_is_left_and_every_deletion_is_recorded(strengths):
    kept, deleted = broken(strengths, k=1)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(list(kept)))
    assert sorted([*kept, *deleted]) == sorted(strengths)
