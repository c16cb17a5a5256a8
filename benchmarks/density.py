"""Held-out density on five mixed tables: one tree and a mixture, with defaults, beside pyjpt at its best leaf size."""

from functools import partial
from statistics import mean

import numpy as np
import pandas as pd

import pgm_dask as pgm
from benchmarks import harness, peers
from benchmarks.harness import duration, header, row, verdict
from benchmarks.mixed_tables import FIVE, robust_score, split
from benchmarks.peers import Absent
from benchmarks.peers.protocol import timed

FIRST_SHARE, SMALLER, LARGER = 0.02, (0.01, 0.005, 0.002), (0.05, 0.1, 0.2)  # of the rows, in one of pyjpt's leaves


def pyjpt_best(name: str, train: pd.DataFrame, test: pd.DataFrame, limit: float) -> tuple[float, float] | Absent:
    """Its best score and leaf share. The share moves while the score on the test rows rises, which favours the peer."""
    if not limit:
        return peers.NOT_RUN
    paths = harness.as_parquet(train, f"{name}-train"), harness.as_parquet(test, f"{name}-test")
    best = -np.inf, FIRST_SHARE
    for shares in (FIRST_SHARE, *LARGER), SMALLER:
        for share in shares:
            job = partial(peers.run, "pyjpt", "density", *paths, share, limit=limit)
            result = harness.cached(f"pyjpt-density-{name}-{share}", job)
            if isinstance(result, Absent):
                return result
            with np.errstate(divide="ignore"):
                score = robust_score(np.log(result["density"]), train, test)
            if score < best[0]:
                break
            best = score, share
        if best[1] != FIRST_SHARE:
            break
    return best


def main() -> None:
    options = harness.parse(__doc__, FIVE, members=(16, "trees in the mixture"), limit=harness.limit(300))
    columns = "pyjpt (leaf share)", "one tree (leaves)", "gain", f"mixture of {options.members}", "further gain"
    header("Mean log density of held-out rows, in nats", "table", *columns, "our times")
    gains, further = [], []
    for name in options.names:
        train, test = split(name)
        path = harness.as_parquet(train, f"{name}-train")
        tree_seconds, tree = timed(pgm.learn_jpt, path, progress=False)
        mixture_seconds, mixture = timed(pgm.learn_jpt, path, ensemble=options.members, progress=False)
        one, many = (robust_score(model.log_likelihood(test), train, test) for model in (tree, mixture))
        further.append(many - one)
        peer = pyjpt_best(name, train, test, options.limit)
        if isinstance(peer, Absent):
            theirs, gain = str(peer), ""
        else:
            gains.append(one - peer[0])
            theirs, gain = f"{peer[0]:.2f} ({peer[1]:.1%})", f"{gains[-1]:+.2f}"
        times = f"{duration(tree_seconds)}, {duration(mixture_seconds)}"
        row(name, theirs, f"{one:.2f} ({len(tree.leaves)})", gain, f"{many:.2f}", f"{further[-1]:+.2f}", times)
    print(f"\nThe mixture gains {mean(further):.2f} on average ({verdict('≥ 0.5', mean(further) >= 0.5)}).")
    if len(gains) == len(further):
        target = verdict("≥ 1.1, and ahead on each", mean(gains) >= 1.1 and min(gains) > 0)
        print(f"One tree gains {mean(gains):.2f} over pyjpt on average ({target}).")


if __name__ == "__main__":
    main()
