"""Chooses the order in which variables are eliminated, and so knows the cost before any table exists."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence

_WORTH_A_SECOND_TRY = 2**20  # table entries

Neighbours = dict[int, set[int]]  # each set holds its own variable too


def elimination_cost(scopes: Sequence[Iterable[int]], sizes: Sequence[int], limit: int) -> tuple[int, set[int]]:
    """The entries that summing over every variable takes, or more than `limit`; and the scope of its largest table."""
    order, cost = _greedy(scopes, sizes, (), limit, lambda around, v: math.prod(map(sizes.__getitem__, around[v])))
    return cost, max(order.values(), key=lambda clique: math.prod(map(sizes.__getitem__, clique)))


def elimination_order(
    scopes: Sequence[Iterable[int]], sizes: Sequence[int], kept: Collection[int], limit: int
) -> list[int] | None:
    """All variables but `kept`; None if no order found needs at most `limit` table entries in all.

    Smallest table first is quick and usually best; fewest new links first wins on some dense graphs.
    """

    def table_size(neighbours: Neighbours, variable: int) -> int:
        return math.prod(map(sizes.__getitem__, neighbours[variable]))

    def new_links(neighbours: Neighbours, variable: int) -> int:
        if (size := table_size(neighbours, variable)) > limit:
            return limit * size
        return limit * sum(len(neighbours[variable] - neighbours[other]) for other in neighbours[variable]) + size

    order, cost = _greedy(scopes, sizes, kept, limit, table_size)
    if cost > _WORTH_A_SECOND_TRY:
        order, cost = min((order, cost), _greedy(scopes, sizes, kept, limit, new_links), key=lambda plan: plan[1])
    return list(order) if cost <= limit else None


def _greedy(
    scopes: Sequence[Iterable[int]],
    sizes: Sequence[int],
    kept: Collection[int],
    limit: int,
    badness: Callable[[Neighbours, int], int],
) -> tuple[Neighbours, int]:
    """An order, with the scope of each variable's table, and its cost. It stops once that passes the limit."""
    neighbours: Neighbours = {}
    for scope in scopes:
        for variable in scope:
            neighbours.setdefault(variable, set()).update(scope)
    current = {variable: badness(neighbours, variable) for variable in neighbours if variable not in kept}
    heap = sorted((score, variable) for variable, score in current.items())
    order, cost = Neighbours(), math.prod(sizes[variable] for variable in kept)
    while current and cost <= limit:
        score, variable = heapq.heappop(heap)
        if current.get(variable) != score:  # superseded
            continue
        del current[variable]
        clique = neighbours.pop(variable)
        order[variable] = set(clique)
        cost += math.prod(map(sizes.__getitem__, clique))
        clique.remove(variable)
        for other in clique:
            neighbours[other] |= clique
            neighbours[other].remove(variable)
        for other in clique:
            if other in current:
                current[other] = badness(neighbours, other)
                heapq.heappush(heap, (current[other], other))
    return order, cost
