"""The part of a network that one question needs, as factors. Scopes come first, then tables if they fit."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from pgm_dask.core.arrays import Floats
from pgm_dask.core.logs import log, log_softmax
from pgm_dask.network.cpds import RegressionCPD, TableCPD, TreeCPD
from pgm_dask.network.inference.elimination import Factor
from pgm_dask.network.network import Network

Observed = Mapping[int, int]  # variable -> state
Scopes = dict[int, tuple[int, ...]]  # variable -> the unobserved variables that its CPD reads, itself last


class Factors:
    def __init__(self, network: Network) -> None:
        self._cpds = network.cpds
        self._sizes = network.sizes.tolist()

    @cached_property
    def all_positive(self) -> bool:
        """If so, no evidence on states is impossible, and evidence that is unrelated to a question can be skipped."""
        return all(isinstance(cpd, RegressionCPD) or cpd.probabilities.all() for cpd in self._cpds)

    def scopes(self, asked: Iterable[int], observed: Observed) -> Scopes:
        """For the asked variables and their ancestors: the other CPDs sum to 1."""
        scopes: Scopes = {}
        pending = list(asked)
        while pending:
            if (variable := pending.pop()) not in scopes:
                cpd = self._cpds[variable]
                parents = cpd.parents if isinstance(cpd, TableCPD) else self._reachable(variable, observed)
                hidden = [parent for parent in parents if parent not in observed]
                pending += hidden
                scopes[variable] = tuple(hidden) if variable in observed else (*hidden, variable)
        return scopes

    def factor(self, variable: int, scope: tuple[int, ...], observed: Observed) -> Factor:
        if isinstance(cpd := self._cpds[variable], RegressionCPD):
            parents = [v for v in scope if v != variable]
            codes = dict(observed) | dict(
                zip(parents, np.ix_(*(np.arange(self._sizes[v]) for v in parents)), strict=True)
            )
            logs = log_softmax(cpd.logits(self._leaves(cpd.tree, parents, observed), codes))
            return Factor(scope, logs[..., observed[variable]] if variable in observed else logs)
        logs = self._logs[variable]
        if isinstance(cpd, TreeCPD):
            logs = logs[:, observed[variable]] if variable in observed else logs
            parents = [v for v in scope if v != variable]
            return Factor(scope, logs[self._leaves(cpd, parents, observed)])
        if len(scope) < logs.ndim:
            logs = logs[tuple(observed.get(v, slice(None)) for v in (*cpd.parents, variable))]
        return Factor(scope, logs)

    def regression_entries(self, scopes: Scopes) -> int:
        """How many probabilities of regression CPDs these factors take. Each costs an exponential."""
        own = (variable for variable in scopes if isinstance(self._cpds[variable], RegressionCPD))
        return sum(math.prod(self._sizes[v] for v in {*scopes[variable], variable}) for variable in own)

    def _leaves(self, tree: TreeCPD, parents: list[int], observed: Observed) -> np.ndarray:
        """The leaf for every combination of the parents, an axis for each."""
        leaves = np.zeros([self._sizes[parent] for parent in parents], np.int32)
        pending = [(0, {parent: np.arange(self._sizes[parent]) for parent in parents})]
        while pending:
            node, states = pending.pop()
            if (split := int(tree.split[node])) < 0:
                leaves[np.ix_(*states.values())] = node
            elif split in observed:
                pending.append((tree.children(node)[observed[split]], states))
            else:
                children = tree.children(node)[states[split]]
                pending += [(child, states | {split: states[split][children == child]}) for child in set(children)]
        return leaves

    def _reachable(self, variable: int, observed: Observed) -> list[int]:
        """The unobserved variables that a tree can still split on."""
        splits, children = self._trees[variable]
        cpd = self._cpds[variable]
        found, pending = set(cpd.additive if isinstance(cpd, RegressionCPD) else ()), [0]
        while pending:
            node = pending.pop()
            if (split := splits[node]) in observed:
                pending.append(children[node][observed[split]])
            elif split >= 0:
                found.add(split)
                pending += set(children[node])
        return sorted(found)

    @cached_property
    def _logs(self) -> dict[int, Floats]:
        return {v: log(cpd.probabilities) for v, cpd in enumerate(self._cpds) if not isinstance(cpd, RegressionCPD)}

    @cached_property
    def _trees(self) -> dict[int, tuple[list[int], list[list[int]]]]:
        """Each node's variable and children as lists, which Python walks several times faster than arrays."""
        trees = {}
        for variable, cpd in enumerate(self._cpds):
            if not isinstance(cpd, TableCPD):
                tree = cpd.as_tree()
                starts, branches = tree.starts.tolist(), tree.branches.tolist()
                trees[variable] = tree.split.tolist(), [branches[a:b][:-1] for a, b in pairwise(starts)]
        return trees


def connected(scopes: Scopes, variables: Collection[int]) -> Scopes:
    """The scopes that are linked to any of the variables through unobserved ones."""
    readers: dict[int, list[int]] = {}
    for owner, scope in scopes.items():
        for variable in scope:
            readers.setdefault(variable, []).append(owner)
    linked: Scopes = {}
    pending = list(variables)
    while pending:
        for owner in readers.pop(pending.pop(), ()):
            if owner not in linked:
                linked[owner] = scopes[owner]
                pending += scopes[owner]
    return linked
