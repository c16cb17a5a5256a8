"""Random numbers tied to a row's position in the whole table, so that partitions and workers cannot change them."""

import zlib

import numpy as np

from pgm_dask.core.arrays import Floats, Ints


def stream(seed: int, purpose: str) -> int:
    """A seed of its own for each use of the user's seed."""
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1, np.uint64)[0] >> 1)


def row_uniforms(seed: int, start: int, rows: int) -> Floats:
    """A number in [0, 1) for each of the positions start..start+rows."""
    return np.random.Generator(np.random.PCG64(seed).advance(start)).random(rows)


def sampled_positions(seed: int, wanted: int, rows: int) -> Ints:
    """`wanted` distinct positions among `rows`, in order; all of them if there are no more."""
    if rows <= wanted:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, wanted, replace=False, shuffle=False))


def within(positions: Ints, start: int, rows: int) -> Ints:
    """Those of the sorted positions that fall in start..start+rows, counted from start."""
    first, last = np.searchsorted(positions, [start, start + rows])
    return positions[first:last] - start
