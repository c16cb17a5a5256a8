"""Answers for many rows of a Bayesian network. Each row takes the cheapest way that its own nulls allow.

That is routing if it has none that matter, else elimination, else sampling. No row depends on another, even through
its random numbers, so partitions cannot change an answer.
"""

import zlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from pgm_dask.asking.inference import Effort
from pgm_dask.core.arrays import Bools, Codes, Floats, Ints, offsets
from pgm_dask.core.logs import from_logs, log, log_sum
from pgm_dask.core.seeds import stream
from pgm_dask.network.forest import Forest, pack
from pgm_dask.network.inference.budget import REGRESSION_ROW_ENTRIES, ROW_ENTRIES, entry_limit, refuse_if_exact
from pgm_dask.network.inference.particles import Particles
from pgm_dask.network.inference.routed import Routed
from pgm_dask.network.kernels.row_elimination import eliminate_rows
from pgm_dask.network.kernels.samplers import Scratch, Swarm, sample_rows
from pgm_dask.network.network import Network

# Runs, the particles in each, and its Gibbs sweeps. Either costs some tenths of a millisecond for each null.
_FOR_POSTERIORS, _FOR_MASSES = (4, 24, 3), (4, 256, 0)


class NetworkRows:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._routed = Routed(network)

    def log_rows(self, cells: Ints, effort: Effort) -> Floats:
        states = self._routed.states(cells)
        masses = self._routed.log_joint(states)
        if len(gapped := np.flatnonzero(np.isnan(masses))):
            masses[gapped] = self._solve(states[:, gapped], [], effort)[0]
        return masses + self._routed.log_shares(cells)

    def row_posteriors(self, cells: Ints, variable: int, effort: Effort) -> Floats:
        return self._routed.on_cells(variable, self.state_posteriors(self._routed.states(cells), variable, effort))

    def state_posteriors(self, states: Codes, variable: int, effort: Effort) -> Floats:
        """(rows, states). Overwrites the variable's own states."""
        logs = self._routed.log_blanket(variable, states)
        posteriors = from_logs(logs)
        if len(gapped := np.flatnonzero(np.isnan(logs).any(axis=1))):
            states[variable] = self._network.sizes[variable]
            posteriors[gapped] = self._solve(states[:, gapped], [variable], effort)[1]
        return posteriors

    def null_posteriors(self, cells: Ints, effort: Effort) -> Iterator[Floats]:
        states = self._routed.states(cells)
        hidden = states == self._network.sizes[:, None]
        gapped, wanted = hidden.any(axis=0), np.flatnonzero(hidden.any(axis=1))
        _, posteriors = self._solve(states[:, gapped], wanted.tolist(), effort)
        start = 0
        for variable, size in enumerate(self._network.sizes.tolist()):
            if variable in wanted:
                yield self._routed.on_cells(variable, posteriors[hidden[variable, gapped], start : start + size])
                start += size
            else:
                yield np.empty((0, self._network.schema[variable].size))

    @cached_property
    def particles(self) -> Particles:
        return Particles(self._routed, self._forest, self._order)

    def _solve(self, states: Codes, wanted: list[int], effort: Effort) -> tuple[Floats, Floats]:
        """Each row's log-mass, and side by side the posteriors of the wanted variables that it does not observe."""
        (rows, which), sizes = _distinct(np.ascontiguousarray(states.T)), self._network.sizes
        is_wanted = np.isin(np.arange(len(sizes)), wanted)
        places = offsets(sizes * is_wanted)
        masses, posteriors = np.full(len(rows), np.nan), np.zeros((len(rows), places[-1]))
        if len(rows) and effort.method != "sample":
            usual = REGRESSION_ROW_ENTRIES if self._forest.is_regression.any() else ROW_ENTRIES
            limit = float(entry_limit(effort, usual))
            eliminate_rows(self._log_forest, self._order, rows, is_wanted, limit, masses, posteriors, places)
        if len(left := np.flatnonzero(np.isnan(masses))):
            refuse_if_exact(effort)
            masses[left], posteriors[left] = self._sample(rows[left], is_wanted, places, effort)
        return masses[which], posteriors[which]

    def _sample(self, rows: Codes, is_wanted: Bools, places: Ints, effort: Effort) -> tuple[Floats, Floats]:
        """As `_solve`, for (rows, variables); but where posteriors are wanted, the masses are only partial."""
        sizes, has_posteriors = self._network.sizes, bool(is_wanted.any())
        runs, particles, sweeps = _FOR_POSTERIORS if has_posteriors else _FOR_MASSES
        if has_posteriors and (rows == sizes).sum(axis=1).max() == 1:  # one Gibbs step is then exact
            runs, particles, sweeps = 1, 1, 1
        seeds = np.array(
            [zlib.crc32(row.tobytes()) + (stream(effort.seed, "rows") << 32) % 2**64 for row in rows], np.uint64
        )
        masses, halves = np.empty((len(rows), runs)), np.zeros((len(rows), 2, places[-1]))
        scratch = Swarm.of(particles, len(sizes)), Scratch.of(len(sizes), 0)
        sample_rows(
            self._forest,
            self._order,
            rows,
            seeds,
            sweeps,
            *scratch,
            masses,
            halves,
            np.where(is_wanted, places[:-1], -1),
        )
        log_masses = log_sum(masses.T) - np.log(runs)
        if not has_posteriors:
            effort.sampled(float(np.std(from_logs(masses), axis=1, ddof=1).max() * np.sqrt(runs)))
            states = np.ascontiguousarray(rows.T)
            return log_masses + sum(self._settled(v, states) for v in range(len(sizes))), halves[:, 0]
        turns = np.maximum(np.isfinite(masses).sum(axis=1, keepdims=True), 1) * sweeps
        effort.sampled(float((np.abs(halves[:, 0] - halves[:, 1]) / turns).max()) * (runs > 1))
        return log_masses, halves.sum(axis=1) / turns

    def _settled(self, variable: int, states: Codes) -> Floats:
        """log P(the variable | its parents) in the rows that have them all, and 0 in the others."""
        family = [*self._network.cpds[variable].parents, variable]
        is_whole = (states[family] < self._network.sizes[family, None]).all(axis=0)
        return np.where(is_whole, self._routed.log_cpd(variable, states), 0)

    @cached_property
    def _order(self) -> Ints:
        return np.array(self._network.graph.order, np.int64)

    @cached_property
    def _forest(self) -> Forest:
        return pack(self._network.cpds)

    @cached_property
    def _log_forest(self) -> Forest:
        return self._forest._replace(probabilities=log(self._forest.probabilities))


def _distinct(rows: Codes) -> tuple[Codes, Ints]:
    """The different rows, and which of them each row is. Rows that observe little are much alike."""
    hashed = pa.Array.from_buffers(pa.binary(rows.shape[1]), len(rows), [None, pa.py_buffer(rows)]).dictionary_encode()
    which = hashed.indices.to_numpy()
    examples = np.empty(len(hashed.dictionary), np.intp)
    examples[which] = np.arange(len(rows))
    return rows[examples], which
