"""Clusters found with no count given, beside a Gaussian mixture chosen by BIC."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

import pgm_dask as pgm
from benchmarks import harness, mixed_tables
from benchmarks.harness import header, row, verdict

ROWS, SEPARATION, MAX_COMPONENTS = 3_000, 8, 12

Labelled = tuple[pd.DataFrame, np.ndarray]


def blobs(count: int, columns: int, correlation: float = 0.0) -> Labelled:
    """Gaussian blobs of unit spread, at random centres at least `SEPARATION` apart."""
    rng = np.random.default_rng([count, columns])
    side = 2 * SEPARATION * count ** (1 / columns)
    while pdist(centres := rng.uniform(0, side, (count, columns))).min(initial=np.inf) < SEPARATION:
        pass
    labels, covariance = rng.integers(count, size=ROWS), correlation + (1 - correlation) * np.eye(columns)
    points = centres[labels] + rng.multivariate_normal(np.zeros(columns), covariance, ROWS)
    return pd.DataFrame(points).add_prefix("x"), labels


def penguins() -> Labelled:
    measurements = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
    rows = mixed_tables.read("penguins").dropna(subset=measurements)
    return rows[measurements], rows["species"].to_numpy()


def gaussian_mixture(rows: pd.DataFrame) -> np.ndarray:
    points = scale(rows)
    fits = [GaussianMixture(count, n_init=2, random_state=0).fit(points) for count in range(1, MAX_COMPONENTS + 1)]
    return np.asarray(min(fits, key=lambda fit: fit.bic(points)).predict(points))


CASES: dict[str, dict[str, Callable[[], Labelled]]] = {
    "one": {f"1 blob, 4 columns, correlation {value}": partial(blobs, 1, 4, value) for value in (0.0, 0.5, 0.9)},
    "blobs": {f"{k} blobs, {d} columns": partial(blobs, k, d) for d in (2, 5) for k in (2, 3, 5, 7, 10)},
    "penguins": {"penguins, 3 species": penguins},
}


def main() -> None:
    options = harness.parse(__doc__, CASES, peers=True)
    header("Clusters found, then adjusted Rand index", "data", "pgm-dask", "Gaussian mixture", "target")
    for group in options.names:
        for name, make in CASES[group].items():
            rows, truth = make()
            found = pgm.learn_clusters(rows, progress=False).assign(rows)
            index = adjusted_rand_score(truth, found)
            theirs = "not run"
            if options.peers:
                labels = gaussian_mixture(rows)
                theirs = f"{len(set(labels))}, {adjusted_rand_score(truth, labels):.3f}"
            targets = {"one": verdict("1 cluster", found.nunique() == 1), "blobs": verdict("> 0.9", index > 0.9)}
            row(name, f"{found.nunique()}, {index:.3f}", theirs, targets.get(group, ""))


if __name__ == "__main__":
    main()
