"""Test log-likelihood on twelve of the "twenty datasets": networks with tree CPDs, against published figures."""

from pathlib import Path
from statistics import mean
from typing import Any

import pandas as pd

import pgm_dask as pgm
from benchmarks import DATA, harness
from benchmarks.harness import duration, header, row, verdict
from benchmarks.peers.protocol import timed

TWELVE = (  # narrowest first
    *("nltcs", "msnbc", "plants", "baudio", "accidents", "tretail"),
    *("dna", "kosarek", "msweb", "book", "cr52", "ad"),
)


def read(name: str, *parts: str) -> pd.DataFrame:
    """As booleans, so that a column which is constant in training still has both values."""
    frames = [pd.read_parquet(DATA / "twenty" / f"{name}.{part}.parquet") for part in parts]
    return pd.concat(frames, ignore_index=True).astype(bool)


def score(train: Path, test: pd.DataFrame, **settings: Any) -> tuple[float, float]:
    seconds, model = timed(pgm.learn_bn, train, cpd="tree", progress=False, **settings)
    return seconds, float(model.log_likelihood(test).mean())


def main() -> None:
    options = harness.parse(__doc__, TWELVE, members=(32, "networks in the mixture, or 0 for no mixture"))
    published = pd.read_csv(DATA / "twenty" / "published.csv").groupby(["dataset", "method"]).mean_test_ll_nats.max()
    columns = "WinMine", "one network", "loss ratio", "time", "best published", f"mixture of {options.members}"
    header("Mean test log-likelihood, in nats", "set (columns)", *columns, "loss ratio", "time")
    singles, mixtures = [], []
    for name in options.names:
        train, test = harness.as_parquet(read(name, "train", "valid"), name), read(name, "test")
        winmine, best = published[name]["WinMine"], published[name].max()
        seconds, one = score(train, test)
        singles.append(one / winmine)
        single, mixture = (f"{one:.3f}", f"{singles[-1]:.4f}", duration(seconds)), ("not run", "", "")
        if options.members:
            seconds, many = score(train, test, ensemble=options.members)
            mixtures.append(many / best)
            mixture = f"{many:.3f}", f"{mixtures[-1]:.4f}", duration(seconds)
        row(f"{name} ({test.shape[1]})", winmine, *single, f"{best} ({published[name].idxmax()})", *mixture)
    target = verdict("≤ 1.005", mean(singles) <= 1.005)
    print(f"\nOne network, over {len(singles)} sets: mean ratio to WinMine {mean(singles):.4f} ({target}).")
    if mixtures:
        wins, target = sum(ratio < 1 for ratio in mixtures), verdict("≤ 1.02", mean(mixtures) <= 1.02)
        print(f"The mixture: mean ratio to the best published figure {mean(mixtures):.4f} ({target}),")
        print(f"and ahead of it on {wins} ({verdict('≥ 4', wins >= 4)}).")


if __name__ == "__main__":
    main()
