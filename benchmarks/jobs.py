"""Synthetic rows and imputation, beside plain scikit-learn versions of the methods that are usual for each."""

import warnings
from statistics import mean

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn import ensemble, tree
from sklearn.model_selection import ShuffleSplit, cross_val_score

from benchmarks import harness
from benchmarks.agreement import LEARNERS
from benchmarks.harness import duration, header, row
from benchmarks.mixed_tables import SIX, UNTUNED, halves
from benchmarks.peers.protocol import timed

ROWS, BLANKED_ROWS, BLANKED = 10_000, 4000, 0.2


def numbers_and_text(name: str) -> list[pd.DataFrame]:
    """The halves, without times and long lists of labels, which the peers cannot take."""
    train, test = halves(name)
    types = {c: float if train[c].dtype.kind in "iuf" else str for c in train if train[c].dtype.kind != "M"}
    types = {c: own for c, own in types.items() if own is float or train[c].nunique() <= 120}
    return [half[list(types)][:ROWS].astype(types) for half in (train, test)]


def detection(real: pd.DataFrame, made: pd.DataFrame) -> float:
    """The AUC of boosted trees that tell made rows from unseen real ones."""
    rows = pd.concat([real, made], ignore_index=True).astype(
        dict.fromkeys(real.select_dtypes(exclude=float), "category")
    )
    judge, split = (
        ensemble.HistGradientBoostingClassifier(random_state=0),
        ShuffleSplit(1, test_size=0.4, random_state=11),
    )
    return float(cross_val_score(judge, rows, rows.index >= len(real), cv=split, scoring="roc_auc")[0])


def copying(train: pd.DataFrame, test: pd.DataFrame, made: pd.DataFrame) -> float:
    """The share of made rows that lie nearer to a training row than to any of as many unseen ones."""
    rows = pd.concat([made[:1000], train[: len(test)], test[: len(train)]], ignore_index=True)
    first, ranks = min(len(made), 1000), rows.select_dtypes(float).rank(pct=True)
    places = pd.concat(
        [ranks, pd.get_dummies(rows.drop(columns=ranks.columns)) / 2] if ranks.shape != rows.shape else [ranks], axis=1
    )
    seen, unseen = cdist(places[:first], places[first:], "cityblock").reshape(first, 2, -1).min(axis=2).T
    return float(np.mean(np.sign(unseen - seen) + 1) / 2)


def imputation_error(truth: pd.DataFrame, holed: pd.DataFrame, filled: pd.DataFrame) -> float:
    """Over that of the mean or the mode; a column that its mode all but fills is left out."""

    def error(column: str, guess: pd.DataFrame) -> float:
        true, own = (rows[column][holed[column].isna()] for rows in (truth, guess))
        return float(np.sqrt(((own - true) ** 2).mean()) if true.dtype == float else (own != true).mean())

    plain = plainly_filled(holed)
    return mean(error(c, filled) / error(c, plain) for c in truth if error(c, plain) > 0.02 * (truth[c].dtype != float))


def plainly_filled(holed: pd.DataFrame) -> pd.DataFrame:
    return holed.fillna({c: holed[c].mean() if holed[c].dtype == float else holed[c].mode()[0] for c in holed})


def predictors(rows: pd.DataFrame, like: pd.DataFrame) -> np.ndarray:
    """Numbers, and an indicator for each of a column's 30 commonest labels."""
    common = {c: pd.CategoricalDtype(like[c].value_counts().index[:30]) for c in rows if like[c].dtype != float}
    known = {c: rows[c].where(rows[c].isin(own.categories)).astype(own) for c, own in common.items()}
    return np.asarray(pd.get_dummies(rows.assign(**known)), np.float32)


def sequential_cart(train: pd.DataFrame, count: int) -> pd.DataFrame:
    """synthpop's method (Nowok, Raab and Dibben, 2016): each value comes from a donor in the same leaf of a tree."""
    rng = np.random.default_rng(0)
    made = train.iloc[:, :1].sample(count, replace=True, random_state=rng, ignore_index=True)
    for column in train.columns[1:]:
        grower = tree.DecisionTreeRegressor if train[column].dtype == float else tree.DecisionTreeClassifier
        fitted = grower(min_samples_leaf=5, random_state=0).fit(
            x := predictors(train[made.columns], train), train[column]
        )
        donors = train.groupby(fitted.apply(x)).indices
        made[column] = train[column].to_numpy()[
            [rng.choice(donors[leaf]) for leaf in fitted.apply(predictors(made, train))]
        ]
    return made


def iterated_forests(holed: pd.DataFrame) -> pd.DataFrame:
    """missForest's method (Stekhoven and Bühlmann, 2012): three rounds of a forest of 40 trees for each column."""
    filled = plainly_filled(holed)
    for column in [*holed.columns] * 3:
        x, gone = predictors(filled.drop(columns=column), holed), holed[column].isna().to_numpy()
        numeric = ensemble.RandomForestRegressor(40, min_samples_leaf=5, max_features=1 / 3, random_state=0)
        forest = numeric if holed[column].dtype == float else ensemble.RandomForestClassifier(40, random_state=0)
        filled.loc[gone, column] = forest.fit(x[~gone], filled[column][~gone]).predict(x[gone])
    return filled


def measure(name: str, method: str) -> tuple[float, float, float, float]:
    """Detection, copying, imputation error, and the seconds to learn from the blanked rows and fill them."""
    train, test = numbers_and_text(name)
    truth = train[:BLANKED_ROWS]
    holed = truth.mask(np.random.default_rng(13).random(truth.shape) < BLANKED)
    if learn := LEARNERS.get(method):
        made, (seconds, filled) = learn(train).sample(len(test)), timed(lambda: learn(holed).impute(holed))
    else:
        made, (seconds, filled) = sequential_cart(train, len(test)), timed(iterated_forests, holed)
    return detection(test, made), copying(train, test, made), imputation_error(truth, holed, filled), seconds


def main() -> None:
    options = harness.parse(__doc__, [*SIX, *UNTUNED], peers=True)
    warnings.simplefilter("ignore")
    methods = [*LEARNERS, *["peers"] * options.peers]
    measure("heart_disease", "regression")  # loads the kernels
    header("Detection AUC at copying; imputation error and time", "table", *methods)
    for title, group in (("the six", SIX), ("the untuned", UNTUNED)):
        found = []
        for name in (name for name in group if name in options.names):
            found.append([measure(name, method) for method in methods])
            row(name, *map(_cell, np.array(found[-1])))
        if len(found) == len(group):
            row(f"mean of {title}", *map(_cell, np.mean(found, axis=0)))


def _cell(figures: np.ndarray) -> str:
    return f"{figures[0]:.3f} at {figures[1]:.2f}; {figures[2]:.3f} in {duration(figures[3])}"


if __name__ == "__main__":
    main()
