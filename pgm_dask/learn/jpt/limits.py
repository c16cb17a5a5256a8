"""How large a tree may grow."""

import math
from dataclasses import dataclass, replace

from pgm_dask.core.schema import Schema

DEEPEST = 100  # unless max_depth says otherwise; a level is a round
# Unless max_leaves says otherwise: this many cells over all leaves, within these numbers of leaves.
_CELL_BUDGET, _LOWEST_CAP, _HIGHEST_CAP = 2**23, 32, 4096


@dataclass(frozen=True)
class Limits:
    min_leaf: int
    max_leaves: int
    max_depth: int = DEEPEST
    min_gain: float = 0.0

    def on_sample(self, share: float) -> "Limits":
        """With a margin of two standard errors, so that few leaves fall short of min_leaf on all the rows."""
        expected = self.min_leaf * share
        return replace(self, min_leaf=math.ceil(expected + 2 * math.sqrt(expected * (1 - share))))


def leaf_cap(schema: Schema) -> int:
    """Bounds the model and the work behind it. Many cells are stored sparsely, and few still cost their search."""
    cells = sum(max(32, min(variable.size, 256), variable.size // 16) for variable in schema)
    return min(max(_CELL_BUDGET // cells, _LOWEST_CAP), _HIGHEST_CAP)
