"""Which of a graph's directions the data fixes."""

from itertools import combinations

from pgm_dask.network.graph import Parents
from pgm_dask.network.knowledge import Knowledge


def reversible_edges(parents: Parents, knowledge: Knowledge) -> tuple[tuple[int, int], ...]:
    """Edges that point the other way in some graph with the same independences that knowledge also permits.

    Colliders and knowledge fix some edges; Meek's four rules (1995) fix those that follow.
    """
    neighbours = [set(family) for family in parents]
    for child, family in enumerate(parents):
        for parent in family:
            neighbours[parent].add(child)
    fixed = [
        {
            parent
            for parent in family
            if parent in knowledge.required[child]
            or not knowledge.allowed[parent, child]
            or not neighbours[parent].issuperset(set(family) - {parent})
        }
        for child, family in enumerate(parents)
    ]

    def follows(a: int, b: int) -> bool:
        beside_a = [c for c in fixed[b] & neighbours[a] if c not in fixed[a]]
        return (
            not neighbours[b].issuperset(fixed[a])
            or any(a in fixed[c] for c in fixed[b])
            or any(c not in neighbours[d] for c, d in combinations(beside_a, 2))
            or any(d != a and d not in neighbours[b] for c in beside_a for d in fixed[c] & neighbours[a])
        )

    loose = [(parent, child) for child, family in enumerate(parents) for parent in family if parent not in fixed[child]]
    while found := {edge for edge in loose if follows(*edge)}:
        for parent, child in found:
            fixed[child].add(parent)
        loose = [edge for edge in loose if edge not in found]
    return tuple(loose)
