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
from pgm_dask.core.arrays import Codes, Floats, Ints, offsets
from pgm_dask.core.logs import from_logs, log
from pgm_dask.network.forest import Forest, pack
from pgm_dask.network.inference.budget import ROW_ENTRIES, entry_limit, refuse_if_exact
from pgm_dask.network.inference.particles import ROW, Particles
from pgm_dask.network.inference.routed import Routed
from pgm_dask.network.kernels.row_elimination import eliminate_rows
from pgm_dask.network.network import Network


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
            limit = float(entry_limit(effort, ROW_ENTRIES))
            eliminate_rows(self._log_forest, self._order, rows, is_wanted, limit, masses, posteriors, places)
        for row in np.flatnonzero(np.isnan(masses)):
            refuse_if_exact(effort)
            masses[row], posteriors[row] = self._sample(rows[row], wanted, effort)
        return masses[which], posteriors[which]

    def _sample(self, row: Codes, wanted: list[int], effort: Effort) -> tuple[float, Floats]:
        sizes = self._network.sizes
        observed, states = row < sizes, np.arange(sizes.max())
        exists = states < sizes[:, None]
        weights = np.where(observed[:, None], states == row[:, None], exists).astype(float)
        rng = np.random.default_rng([effort.seed, zlib.crc32(row.tobytes())])
        hidden = [variable for variable in wanted if not observed[variable]]
        estimate = self.particles.estimate(weights, np.flatnonzero(observed).tolist(), hidden, ROW, rng)
        effort.sampled(estimate.posterior_error if wanted else estimate.mass_error)
        return estimate.log_mass, estimate.posteriors[wanted][exists[wanted]]

    @cached_property
    def _order(self) -> Ints:
        return np.array(self._network.graph.order, np.int64)

    @cached_property
    def _forest(self) -> Forest:
        return pack(self._routed.trees)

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
