"""Sampled answers for networks that are too wide for elimination.

A particle filter estimates the mass of the evidence, and Gibbs sweeps over its particles estimate posteriors. The
spread between independent runs gives the standard error.
"""

from typing import NamedTuple

import numpy as np

from pgm_dask.asking.assignments import distinct_best
from pgm_dask.asking.inference import Effort, StateLogs
from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.core.errors import QueryError
from pgm_dask.core.logs import from_logs, log_sum
from pgm_dask.network.forest import Forest
from pgm_dask.network.inference import ranking
from pgm_dask.network.inference.routed import Routed
from pgm_dask.network.kernels.samplers import filter_particles, sweep


class Budget(NamedTuple):
    runs: int
    particles: int  # in each run
    chains: int  # particles that go on to Gibbs sweeps
    sweeps: int


QUESTION = Budget(runs=16, particles=2048, chains=256, sweeps=4)
ROW = Budget(runs=8, particles=32, chains=4, sweeps=4)
_CLIMBERS, _CLIMBS = 128, 8


class Estimate(NamedTuple):
    log_mass: float
    mass_error: float  # relative, and so also in nats
    posteriors: Floats  # (variables, most states); filled for the wanted variables
    posterior_error: float  # the largest over their states


def evidence_matrix(sizes: Ints, logs: StateLogs) -> tuple[Floats, float]:
    """The evidence as kernels take it, scaled to at most 1, and the log of what it was divided by."""
    weights = (np.arange(sizes.max()) < sizes[:, None]).astype(float)
    for variable, own in logs.items():
        weights[variable, : len(own)] = np.exp(own - own.max())
    return weights, float(sum(own.max() for own in logs.values()))


def kernel_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**32))


class Particles:
    def __init__(self, routed: Routed, forest: Forest, order: Ints) -> None:
        self._routed, self._forest, self._order = routed, forest, order
        self._lineages = [0] * len(order)  # each variable with its ancestors, as bits
        for variable in order.tolist():
            self._lineages[variable] = 1 << variable
            for parent in routed.trees[variable].parents:
                self._lineages[variable] |= self._lineages[parent]

    def log_mass(self, logs: StateLogs, effort: Effort) -> float:
        weights, scale = evidence_matrix(self._forest.sizes, logs)
        estimate = self.estimate(weights, list(logs), [], QUESTION, effort.rng)
        effort.sampled(estimate.mass_error)
        return estimate.log_mass + scale

    def posterior(self, variable: int, logs: StateLogs, effort: Effort) -> Floats:
        weights, _ = evidence_matrix(self._forest.sizes, logs)
        estimate = self.estimate(weights, list(logs), [variable], QUESTION, effort.rng)
        effort.sampled(estimate.posterior_error)
        return estimate.posteriors[variable, : self._forest.sizes[variable]]

    def draw(self, rows: int, logs: StateLogs, effort: Effort) -> dict[int, Ints]:
        """States of the evidence and its ancestors. Rows of one run are related; the error is a share's in one run."""
        weights, _ = evidence_matrix(self._forest.sizes, logs)
        needed, budget = self._with_ancestors(list(logs)), QUESTION._replace(chains=min(rows, QUESTION.particles))
        drawn: list[Codes] = [np.empty((0, len(weights)), np.uint8)]
        missing, failures = rows, 0
        while missing > 0:
            mass, chains, _ = self._run(weights, needed, budget, effort.rng)
            if mass > -np.inf:
                drawn.append(chains[:missing])
                missing, failures = missing - len(chains), 0
            elif (failures := failures + 1) > 8 * QUESTION.runs:
                raise QueryError("The evidence is too rare to sample. Use method='exact', or give less of it.")
        effort.sampled(0.5 / np.sqrt(QUESTION.particles))
        states = np.concatenate(drawn)
        return {variable: states[:, variable] for variable in np.flatnonzero(needed).tolist()}

    def search(self, logs: StateLogs, scores: ranking.Scores, k: int, effort: Effort) -> list[tuple[Ints, float]]:
        """Likely assignments: samples, and the local maxima above them."""
        network, everything = self._routed.network, np.ones(len(scores), bool)
        effort.sampled(0.0)
        weights, _ = evidence_matrix(self._forest.sizes, logs)
        mass, starts, _ = self._run(weights, everything, QUESTION._replace(chains=max(k, _CLIMBERS)), effort.rng)
        if mass == -np.inf:
            return []
        best = {v: ranking.state_scores(network, v, cells) for v, cells in enumerate(scores)}
        weights, tops = evidence_matrix(self._forest.sizes, best)[0], starts.copy()
        sweep(self._forest, self._order, everything, weights, _CLIMBS, True, 0, tops, np.zeros_like(weights))
        states = np.concatenate([tops, starts]).T.copy()
        totals = self._routed.log_joint(states) + sum(best[v][states[v]] for v in best)
        cells = np.array([ranking.best_cells(network, v, scores[v])[states[v]] for v in best])
        return distinct_best(network.schema, cells, totals, k)

    def estimate(
        self, weights: Floats, given: list[int], wanted: list[int], budget: Budget, rng: np.random.Generator
    ) -> Estimate:
        needed = self._with_ancestors(given + wanted)
        budget = budget if wanted else budget._replace(chains=0)
        runs = [self._run(weights, needed, budget, rng) for _ in range(budget.runs)]
        masses = np.array([mass for mass, _, _ in runs])
        if not (posteriors := [sums for mass, _, sums in runs if mass > -np.inf]):
            return Estimate(-np.inf, np.inf, np.zeros_like(weights), 0.5)
        spread = np.std([sums[wanted] for sums in posteriors], axis=0).max(initial=0)
        return Estimate(
            log_mass=float(log_sum(masses) - np.log(budget.runs)),
            mass_error=float(np.std(from_logs(masses), ddof=1) * np.sqrt(budget.runs)),
            posteriors=np.mean(posteriors, axis=0),
            posterior_error=float(spread / np.sqrt(len(posteriors) - 1)) if len(posteriors) > 1 else 0.5,
        )

    def _run(
        self, weights: Floats, needed: Bools, budget: Budget, rng: np.random.Generator
    ) -> tuple[float, Codes, Floats]:
        """The log-mass, the chains' last states, and their mean conditional distributions."""
        order, sums = self._order[needed[self._order]], np.zeros_like(weights)
        particles = np.zeros((budget.particles, len(weights)), np.uint8)
        mass = filter_particles(self._forest, order, weights, kernel_seed(rng), particles)
        chains = particles[rng.permutation(budget.particles)[: budget.chains]]
        if len(chains) and mass > -np.inf:
            pinned = np.count_nonzero(weights, axis=1) == 1
            free = order[~pinned[order]]
            sweep(self._forest, free, needed, weights, budget.sweeps, False, kernel_seed(rng), chains, sums)
            sums = np.where(pinned[:, None], weights, sums / (len(chains) * budget.sweeps))
        return mass, chains, sums

    def _with_ancestors(self, variables: list[int]) -> Bools:
        bits, count = 0, len(self._lineages)
        for variable in variables:
            bits |= self._lineages[variable]
        packed = np.frombuffer(bits.to_bytes(count // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=count, bitorder="little").astype(bool)
