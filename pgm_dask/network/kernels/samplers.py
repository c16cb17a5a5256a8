"""Samplers for networks: a particle filter, Gibbs sweeps over its particles, and Gibbs for a dependency network.

A particle is a row of states. `weights` is the evidence: (variables, most states), 1 everywhere if there is none.
"""

from typing import Any

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.jit import inner, kernel

Forest = Any  # trees.forest.Forest


@inner
def _descend(forest: Forest, node: int, row: Codes) -> int:
    """On to a leaf, or to a split that the row does not observe."""
    while forest.split[node] >= 0:
        child = forest.branches[forest.starts[node] + row[forest.split[node]]]
        if child == node:
            break
        node = child
    return node


@inner
def _slot(forest: Forest, variable: int, row: Codes) -> int:
    """Where the variable's distribution for this row starts."""
    return forest.slots[_descend(forest, forest.roots[variable], row)]  # type: ignore[no-any-return]


@inner
def _pick(odds: Floats, states: int, total: float) -> int:
    left, chosen = np.random.random() * total, 0
    for state in range(states):
        if odds[state] > 0:
            chosen = state
            left -= odds[state]
            if left < 0:
                break
    return chosen


@kernel
def filter_particles(forest: Forest, order: Ints, weights: Floats, seed: int, particles: Codes) -> float:
    """Draws the variables of `order` for all particles, resampling whenever a few hold most of the weight.

    Leaves the particles equally weighted. Returns the log of an unbiased estimate of the evidence's mass.
    """
    np.random.seed(seed)
    count, mass = len(particles), 0.0
    shares, odds = np.full(count, 1 / count), np.empty(weights.shape[1])
    for variable in order:
        states, total, squares = forest.sizes[variable], 0.0, 0.0
        for particle in range(count):
            slot, allowed = _slot(forest, variable, particles[particle]), 0.0
            for state in range(states):
                odds[state] = forest.probabilities[slot + state] * weights[variable, state]
                allowed += odds[state]
            particles[particle, variable] = _pick(odds, states, allowed)
            shares[particle] *= allowed
            total += shares[particle]
        if total == 0:
            return -np.inf
        mass += np.log(total)
        for particle in range(count):
            shares[particle] /= total
            squares += shares[particle] ** 2
        if squares * count > 2 or variable == order[-1]:
            _resample(particles, shares)
    return mass


@kernel
def _resample(particles: Codes, shares: Floats) -> None:
    """Systematic: evenly spaced points on the cumulative shares."""
    before, count = particles.copy(), len(particles)
    last = count - 1
    while shares[last] == 0:
        last -= 1
    source, reached, offset = 0, shares[0], np.random.random()
    for particle in range(count):
        while reached <= (particle + offset) / count and source < last:
            source += 1
            reached += shares[source]
        for variable in range(particles.shape[1]):
            particles[particle, variable] = before[source, variable]
    for particle in range(count):
        shares[particle] = 1 / count


@kernel
def sweep(
    forest: Forest,
    free: Ints,
    drawn: Bools,
    weights: Floats,
    sweeps: int,
    climb: bool,
    seed: int,
    particles: Codes,
    sums: Floats,
) -> None:
    """Redraws each free variable given its Markov blanket among the `drawn` ones, and adds that distribution to `sums`.

    With `climb` it takes the likeliest state instead.
    """
    np.random.seed(seed)
    odds, logs = np.empty(weights.shape[1]), np.empty(weights.shape[1])
    for particle in range(len(particles)):
        row = particles[particle]
        for turn in range(sweeps * len(free)):
            variable = free[turn % len(free)]
            states, slot, total, best = forest.sizes[variable], _slot(forest, variable, row), 0.0, 0
            for state in range(states):
                odds[state], logs[state] = forest.probabilities[slot + state] * weights[variable, state], 0.0
            _weigh_by_children(forest, variable, drawn, row, odds, logs)
            for state in range(states):
                logs[state] += np.log(odds[state])
                best = state if logs[state] > logs[best] else best
            for state in range(states):
                odds[state] = np.exp(logs[state] - logs[best])
                total += odds[state]
            for state in range(states):
                sums[variable, state] += odds[state] / total
            row[variable] = best if climb else _pick(odds, states, total)


@inner
def _weigh_by_children(forest: Forest, variable: int, drawn: Bools, row: Codes, odds: Floats, logs: Floats) -> None:
    """odds[state] *= P(children | state, row), moving to `logs` what would underflow. Overwrites the variable."""
    for child in forest.children[forest.child_starts[variable] : forest.child_starts[variable + 1]]:
        if not drawn[child]:
            continue
        row[variable] = forest.sizes[variable]
        node = _descend(forest, forest.roots[child], row)
        if forest.split[node] < 0:  # in this row the child does not read the variable, as is usual in a wide network
            continue
        for state in range(forest.sizes[variable]):
            row[variable] = state
            odds[state] *= forest.probabilities[forest.slots[_descend(forest, node, row)] + row[child]]
            if odds[state] < 1e-150:
                odds[state], logs[state] = 1.0, logs[state] + np.log(odds[state])


@kernel
def pseudo_gibbs(forest: Forest, weights: Floats, sweeps: int, seed: int, particles: Codes) -> None:
    """A chain for each particle, in which every variable is redrawn from its own tree. Particles start unobserved."""
    np.random.seed(seed)
    odds = np.empty(weights.shape[1])
    for particle in range(len(particles)):
        row = particles[particle]
        for _ in range(sweeps):
            for variable in range(len(row)):
                states, slot, total = forest.sizes[variable], _slot(forest, variable, row), 0.0
                for state in range(states):
                    odds[state] = forest.probabilities[slot + state] * weights[variable, state]
                    total += odds[state]
                if total == 0:  # this leaf never saw the evidence, which holds all the same
                    for state in range(states):
                        odds[state] = weights[variable, state]
                        total += odds[state]
                row[variable] = _pick(odds, states, total)
