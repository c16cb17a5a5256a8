"""Random numbers tied to a row's position in the whole table, so that partitions and workers cannot change them."""

import zlib

import numpy as np

from pgm_dask.core.arrays import Floats


def stream(seed: int, purpose: str) -> int:
    """A seed of its own for each use of the user's seed."""
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1, np.uint64)[0] >> 1)


def row_uniforms(seed: int, start: int, rows: int) -> Floats:
    """A number in [0, 1) for each of the positions start..start+rows."""
    return np.random.Generator(np.random.PCG64(seed).advance(start)).random(rows)
