"""Predict one column of each table, beside scikit-learn's tuned decision tree and its gradient boosting."""

import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pgm_dask as pgm
from benchmarks import harness, mixed_tables, peers
from benchmarks.harness import figure, header, row, verdict
from benchmarks.peers import Absent, Result

LABELS = {
    "iris": "species",
    "penguins": "species",
    "heart_disease": "num",
    "mushroom": "type",
    "nhanes": "Diabetes",
    "bank_marketing": "y",
    "adult": "income",
}
NUMBERS = {
    "abalone": "rings",
    "wine_quality": "quality",
    "california_housing": "median_house_value",
    "diamonds": "price",
    "flights": "arr_delay",
}
TARGETS = LABELS | NUMBERS
# Identifiers, a type that scikit-learn does not take, and a column that is filled in for diabetics only.
LEFT_OUT = ["ID", "tailnum", "time_hour", "DiabetesAge"]
MAX_ROWS = 30_000
SMALL, REPEATS = 500, 5  # with fewer rows than this, one row more or less moves an error by a tenth, so folds repeat
ALL_FOLDS_BELOW = 2_000
GRID = {"min_samples_leaf": [1, 3, 10, 30, 100], "max_depth": [3, 5, 8, 12, None]}

Predictor = Callable[[str, pd.DataFrame, pd.DataFrame], Any]


def error(name: str, predict: Predictor) -> dict[str, float]:
    """Error rate or root mean squared error on held-out rows: five folds of a small table, one of a large."""
    target = TARGETS[name]
    rows = mixed_tables.read(name).drop(columns=LEFT_OUT, errors="ignore").dropna(subset=target)
    rows = rows.sample(frac=1, random_state=0).head(MAX_ROWS)
    rows = rows.dropna(axis=1, how="all").astype({target: str if name in LABELS else float})
    splitter = RepeatedKFold(n_splits=5, n_repeats=REPEATS, random_state=0) if len(rows) < SMALL else KFold(5)
    folds = list(splitter.split(rows))[: None if len(rows) < ALL_FOLDS_BELOW else 1]
    truth = np.concatenate([rows[target].iloc[test] for _, test in folds])
    features = rows.drop(columns=target)
    guess = np.concatenate([predict(name, rows.iloc[train], features.iloc[test]) for train, test in folds])
    loss = np.mean(guess != truth) if name in LABELS else np.sqrt(np.mean((guess - truth) ** 2))
    return {"error": float(loss), "rows": len(truth)}


def ours(name: str, train: pd.DataFrame, test: pd.DataFrame, **settings: Any) -> Any:
    model = pgm.learn_jpt(train, progress=False, **settings)
    return model.predict(test, TARGETS[name], **({} if name in LABELS else {"statistic": "mean"}))


def scikit(estimator: Any, name: str, train: pd.DataFrame, test: pd.DataFrame) -> Any:
    coded = pd.get_dummies(pd.concat([train[test.columns], test])).to_numpy(np.float32)
    return estimator.fit(coded[: len(train)], train[TARGETS[name]]).predict(coded[len(train) :])


def rivals(name: str, options: Namespace) -> tuple[Result, Result]:
    if not options.peers:
        return peers.NOT_RUN, peers.NOT_RUN
    tree = (DecisionTreeClassifier if name in LABELS else DecisionTreeRegressor)(random_state=0)
    boosting = (HistGradientBoostingClassifier if name in LABELS else HistGradientBoostingRegressor)(random_state=0)
    tuned = GridSearchCV(tree, GRID, cv=5)
    return (
        harness.cached(f"sklearn-tree-{name}", lambda: error(name, partial(scikit, tuned))),
        harness.cached(f"sklearn-boosting-{name}", lambda: error(name, partial(scikit, boosting))),
    )


def cell(name: str, result: Result) -> str:
    if isinstance(result, Absent):
        return str(result)
    return f"{result['error']:.2%}" if name in LABELS else figure(result["error"])


def main() -> None:
    options = harness.parse(__doc__, TARGETS, members=(16, "trees in the mixture, or 0 for none"), peers=True)
    columns = "tuned tree", "`targets=`", "ratio", "generative tree", f"generative mixture of {options.members}"
    header("Held-out error rate, or root mean squared error", "table: target", *columns, "gradient boosting")
    warnings.simplefilter("ignore", pgm.DataWarning)  # a few test rows have values that no training row has
    ratios, notes = [], []
    for name in options.names:
        aimed, plain = error(name, partial(ours, targets=[TARGETS[name]])), error(name, ours)
        mixture = error(name, partial(ours, ensemble=options.members)) if options.members else peers.NOT_RUN
        (tuned, boosting), ratio = rivals(name, options), ""
        if not isinstance(tuned, Absent):
            one_row = 1 / aimed["rows"] if name in LABELS else 0
            ratios.append((aimed["error"] + one_row) / (tuned["error"] + one_row))
            ratio = f"{ratios[-1]:.3f}"
        show = partial(cell, name)
        row(f"{name}: {TARGETS[name]}", show(tuned), show(aimed), ratio, *map(show, (plain, mixture, boosting)))
        if name == "iris":
            right = 1 - plain["error"]
            notes.append(f"The generative tree's accuracy on iris is {right:.3f} ({verdict('≥ 0.9', right >= 0.9)}).")
    if ratios:
        notes.append(f"Mean ratio over {len(ratios)}: {mean(ratios):.3f} ({verdict('≤ 1.03', mean(ratios) <= 1.03)}).")
        notes.append("A ratio of error rates adds one wrong row to each side, since a table can have none.")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
