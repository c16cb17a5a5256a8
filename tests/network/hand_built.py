"""Small networks made without learning, and their joint tables by brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pgm_dask.asking.training import Training
from pgm_dask.columns.binning import Binning
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Labelled
from pgm_dask.core.arrays import offsets
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.cpds import RegressionCPD, TableCPD, TreeCPD
from pgm_dask.network.diagnostics import Dependence, Diagnostics
from pgm_dask.network.graph import Graph
from pgm_dask.network.network import Network


def schema_of(counts):
    """Variables v000, v001... whose labels are 0, 1..."""
    common = {"kind": "categorical", "dtype": pa.int64(), "pandas_type": None, "null_is_state": False, "nulls": 0}
    variables = tuple(
        Labelled(
            name=f"v{index:03}",
            counts=np.array(own),
            smoothed=np.array(own) + 0.5,
            labels=pa.array(range(len(own))),
            **common,
        )
        for index, own in enumerate(counts)
    )
    return Schema(variables, tuple(variable.name for variable in variables), int(sum(counts[0])), {})


def table(parents, probabilities):
    probabilities = np.array(probabilities, float)
    return TableCPD(tuple(parents), probabilities)


def network_of(cpds, schema=None, binnings=None):
    shapes = [(cpd.tree if isinstance(cpd, RegressionCPD) else cpd).probabilities.shape for cpd in cpds]
    sizes = [shape[-1] for shape in shapes]
    schema = schema or schema_of([[1] * size for size in sizes])
    binnings = binnings or [Binning(np.arange(size)) for size in sizes]
    nothing = np.zeros((len(cpds), len(cpds)))
    graph = Graph.of(cpd.parents for cpd in cpds)
    counts = CaseCounts(tuple(np.ones(shape[:-1]) for shape in shapes))
    diagnostics = Diagnostics(Dependence.of(nothing, nothing, graph.edges))
    return BayesianNetwork(
        Network(schema, tuple(binnings), graph, tuple(cpds), False), Training({}), counts, diagnostics
    )


def random_tree(rng, candidates, sizes, states, depth, zeros=False):
    split, branches, pending = [], [], [(depth, {v: np.arange(sizes[v]) for v in candidates})]
    for node, (left, allowed) in enumerate(pending):
        choices = [v for v in allowed if len(allowed[v]) > 1]
        if not left or not choices:
            split.append(-1)
            branches.append([])
            continue
        variable = int(rng.choice(choices))
        shuffled = rng.permutation(allowed[variable])
        sides = np.split(shuffled, [rng.integers(1, len(shuffled))])
        split.append(variable)
        branches.append([len(pending) + (state in sides[1]) for state in range(sizes[variable])] + [node])
        pending += [(left - 1, allowed | {variable: side}) for side in sides]
    flat = np.array([child for own in branches for child in own], np.int32)
    probabilities = distributions(rng, (len(split),), states, zeros)
    return TreeCPD(np.array(split, np.int32), offsets(list(map(len, branches))), flat, probabilities)


def random_regression(rng, parents, sizes, states):
    tree, additive = random_tree(rng, parents, sizes, states, 2), tuple(parents[rng.integers(2) :])
    effects = tuple(rng.normal(size=(sizes[parent], states)).astype(np.float32) for parent in additive)
    return RegressionCPD(additive, effects, replace(tree, probabilities=np.log(tree.probabilities).astype(np.float32)))


def distributions(rng, shape, states, zeros):
    weights = rng.dirichlet(np.ones(states), shape)
    if zeros:
        weights *= (rng.random(weights.shape) > 0.3) | (weights == weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def random_network(seed, schema=None, zeros=None):
    """Five variables with CPDs of each form; some have cells pooled in one state, and odd seeds have zeros."""
    rng = np.random.default_rng(seed)
    zeros = seed % 2 if zeros is None else zeros
    schema = schema or schema_of([rng.integers(1, 9, cells) for cells in rng.integers(1, 5, 5)])
    sizes = [max(1, variable.size - (rng.random() < 0.3)) for variable in schema]
    binnings = [Binning(rng.permutation(np.arange(v.size) % size)) for v, size in zip(schema, sizes, strict=True)]
    order, cpds = rng.permutation(len(sizes)).tolist(), {}
    for place, child in enumerate(order):
        parents = [parent for parent in order[:place] if rng.random() < 0.6]
        if seed % 3 == 2 and place % 4 != 1:
            cpds[child] = random_regression(rng, parents, sizes, sizes[child])
        elif rng.random() < 0.5:
            cpds[child] = table(parents, distributions(rng, [sizes[p] for p in parents], sizes[child], zeros))
        else:
            cpds[child] = random_tree(rng, parents, sizes, sizes[child], 3, zeros)
    return network_of([cpds[variable] for variable in range(len(sizes))], schema, binnings)


def wide_network(variables=70, depth=7, seed=0):
    """Binary trees that each read dozens of parents, far past the reach of exact inference."""
    rng = np.random.default_rng(seed)
    return network_of([random_tree(rng, range(v), [2] * variables, 2, depth) for v in range(variables)])


def conditional(cpd, states):
    if isinstance(cpd, TableCPD):
        return cpd.probabilities[tuple(states[parent] for parent in cpd.parents)]
    if isinstance(cpd, RegressionCPD):
        effects = [effect[states[parent]] for parent, effect in zip(cpd.additive, cpd.effects, strict=True)]
        odds = np.exp(np.sum([conditional(cpd.tree, states), *effects], axis=0, dtype=float))
        return odds / odds.sum()
    node = 0
    while cpd.split[node] >= 0:
        node = cpd.children(node)[states[cpd.split[node]]]
    return cpd.probabilities[node]


def enumerated(model):
    """The probability of every combination of cells."""
    if hasattr(model, "members"):
        return sum(weight * enumerated(member) for member, weight in zip(model.members, model.weights, strict=True))
    network = model._network
    joint = np.ones([variable.size for variable in network.schema])
    for cells in itertools.product(*map(range, joint.shape)):
        states = [binning.of_cell[cell] for binning, cell in zip(network.binnings, cells, strict=True)]
        for index, (variable, cell) in enumerate(zip(network.schema, cells, strict=True)):
            share = variable.counts[cell] / variable.counts[network.binnings[index].of_cell == states[index]].sum()
            joint[cells] *= conditional(network.cpds[index], states)[states[index]] * share
    return joint


def restricted(joint, conditions):
    """Zero wherever a condition, a label or a set of them by name, fails."""
    joint = joint.copy()
    for name, allowed in conditions.items():
        axis = np.moveaxis(joint, int(name[1:]), 0)
        axis[~np.isin(np.arange(len(axis)), list(allowed) if isinstance(allowed, set) else allowed)] = 0
    return joint


def marginal(joint, axis):
    totals = np.moveaxis(joint, axis, 0).reshape(joint.shape[axis], -1).sum(axis=1)
    return totals / totals.sum()
