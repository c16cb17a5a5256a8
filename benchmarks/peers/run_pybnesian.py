"""PyBNesian's hill climbing, by BIC."""

from typing import Any

import pybnesian
from protocol import read_labels, ready, serve, timed


def hc(path: str) -> dict[str, Any]:
    rows = read_labels(path)
    ready()
    seconds, network = timed(pybnesian.hc, rows, bn_type=pybnesian.DiscreteBNType(), score="bic", operators=["arcs"])
    return {"seconds": seconds, "edges": network.arcs()}


serve(hc)
