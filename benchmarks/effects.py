"""How often `effect`'s 95% intervals cover a known effect, and how wide they are beside the correct regression's."""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import pgm_dask as pgm
from benchmarks.harness import header, row

CASES = ("linear", "curved", "skewed", "varying", "rare treatment", "chance")


def simulated(case: str, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, float]:
    """The rows, the correct regression's columns with the treatment's first, and the true mean effect."""
    x, z, site = rng.normal(size=rows), rng.normal(size=rows), rng.integers(4, size=rows)
    bent = {"curved": x**2 - 1, "skewed": np.exp(0.8 * x) - 1.4}.get(case, x)
    treated = rng.random(rows) < expit(0.6 * bent + 0.5 * z + 0.3 * (site == 0) - 2.2 * (case == "rare treatment"))
    rest, truth = 1.5 * bent + z + (site == 0), 1.0
    if case == "chance":
        y, others = rng.random(rows) < expit(treated + rest / 2 - 1), np.random.default_rng(0).normal(size=10**6)
        scores = np.hypot(1.5, 1) * others / 2 + (np.arange(10**6) % 4 == 0) / 2 - 1
        truth = float(np.mean(expit(scores + 1) - expit(scores)))
    else:
        y = treated * (1 + x * (case == "varying")) + rest + rng.normal(size=rows)
    correct = [treated, np.ones(rows), bent, z, site == 0, *[treated * x] * (case == "varying")]
    table = pd.DataFrame({"x": x, "z": z, "site": site.astype(str), "treated": treated, "y": y})
    return table, np.column_stack(correct), truth


def correct_width(design: np.ndarray, y: np.ndarray, is_chance: bool) -> float:
    """Of least squares' interval; for a chance, of the logistic regression's mean effect, by the delta method."""
    if not is_chance:
        residuals = y - design @ np.linalg.lstsq(design, y)[0]
        return 2 * 1.96 * np.sqrt(residuals.var(ddof=design.shape[1]) * np.linalg.inv(design.T @ design)[0, 0])
    fit = np.zeros(design.shape[1])
    for _ in range(8):
        chances = expit(design @ fit)
        covariance = np.linalg.inv(design.T * (chances * (1 - chances)) @ design)
        fit += covariance @ design.T @ (y - chances)
    sides = [np.column_stack([np.full(len(y), value), design[:, 1:]]) for value in (1, 0)]
    treated, untreated = (expit(side @ fit) * expit(-side @ fit) @ side / len(y) for side in sides)
    return 2 * 1.96 * np.sqrt((treated - untreated) @ covariance @ (treated - untreated))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pgm.DataWarning)
    header("Intervals of `effect`", "case", "coverage", "mean error", "width over the correct regression's")
    for number, case in enumerate(CASES):
        found = []
        for run in range(options.runs):
            table, design, truth = simulated(case, options.rows, np.random.default_rng([number, run]))
            own = pgm.effect(table, "treated", "y", adjust=["x", "z", "site"], progress=False).loc[True]
            width = (own["high"] - own["low"]) / correct_width(design, table["y"].to_numpy(float), case == "chance")
            found.append((own["low"] <= truth <= own["high"], own["difference"] - truth, width))
        covered, error, width = np.mean(found, axis=0)
        row(case, f"{covered:.1%}", f"{error:+.3f}", f"{width:.2f}")


if __name__ == "__main__":
    main()
