import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from pgm_dask.network.knowledge import Knowledge
from pgm_dask.network.structure.equivalence import reversible_edges

PAIRS = list(itertools.combinations(range(5), 2))


def colliders(edges):
    joined = {frozenset(edge) for edge in edges}
    return {(a, b, c) for a, c in edges for b, d in edges if c == d and a < b and {a, b} not in joined}


@settings(max_examples=150)
@given(edges=st.sets(st.sampled_from(PAIRS)), one_way=st.sets(st.sampled_from(PAIRS), max_size=2))
def test_an_edge_is_reversible_if_an_equivalent_graph_reverses_it(edges, one_way):
    knowledge = Knowledge.none(5)
    for parent, child in one_way:
        knowledge.allowed[parent, child] = False
    expected = set()
    for rank in itertools.permutations(range(5)):
        turned = {(a, b) for a, b in edges if rank[a] > rank[b]}
        graph = edges - turned | {(b, a) for a, b in turned}
        if not turned & one_way and colliders(graph) == colliders(edges):
            expected |= turned
    parents = [tuple(sorted(a for a, b in edges if b == child)) for child in range(5)]
    assert set(reversible_edges(parents, knowledge)) == expected
