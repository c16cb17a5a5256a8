"""The estimators, by scikit-learn's own checks and on a table with text and nulls."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pgm_dask as pgm
from pgm_dask.sklearn import BayesianNetworkClassifier, JPTClassifier, JPTDensity, JPTRegressor

FOLDS = KFold(2, shuffle=True, random_state=0)


@parametrize_with_checks(
    [JPTClassifier(), JPTRegressor(), JPTDensity(), BayesianNetworkClassifier()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a weight of 2 doubles a row's share, but is not a second row"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "target", "parameter", "poor", "good", "score"),
    [
        (JPTClassifier(), "species", "max_leaves", 1, 8, 0.9),
        (JPTRegressor(), "body_mass_g", "max_leaves", 1, 8, 0.7),
        (BayesianNetworkClassifier(), "species", "max_parents", 0, 2, 0.9),
    ],
)
def test_a_search_over_a_pipeline_finds_the_better_setting(penguins, estimator, target, parameter, poor, good, score):
    X = penguins.dropna(subset=target)
    y = X.pop(target)
    # The transformer hands on one array of objects: numbers, text and nulls.
    scaled = make_column_transformer((StandardScaler(), ["bill_depth_mm"]), remainder="passthrough")
    pipeline = Pipeline([("scaled", scaled), ("model", estimator)])
    search = GridSearchCV(pipeline, {f"model__{parameter}": [poor, good]}, cv=FOLDS, error_score="raise").fit(X, y)
    assert search.best_params_ == {f"model__{parameter}": good}
    assert search.best_score_ > score


def test_a_density_is_the_trees_own_and_is_searched_by_likelihood(penguins):
    search = GridSearchCV(JPTDensity(random_state=3), {"max_leaves": [1, 4]}, cv=FOLDS).fit(penguins)
    expected = pgm.learn_jpt(penguins, max_leaves=4, seed=3).log_likelihood(penguins)
    assert search.score_samples(penguins).tolist() == expected.tolist()


@pytest.mark.parametrize("labels", [["b", "B", "ä"], [10, -1, 2], [2.0, 0.0, 1.0], [True, False, True], [True] * 3])
@pytest.mark.parametrize("estimator", [JPTClassifier, BayesianNetworkClassifier])
def test_classes_keep_their_type_and_their_column(estimator, labels):
    X, y = pd.DataFrame({"target": ["x", "y", "z"] * 40}, index=[7] * 120), labels * 40
    fitted = estimator().fit(X, y)
    assert list(X) == ["target"] and fitted.classes_.tolist() == sorted(set(labels))
    assert fitted.predict(X).tolist() == y and fitted.predict(X).dtype == np.array(y).dtype
    shares = [labels.count(label) / 3 for label in fitted.classes_]
    assert fitted.predict_proba(pd.DataFrame({"target": [None]}))[0] == pytest.approx(shares, abs=0.02)


def test_the_fitted_model_answers_in_the_datas_own_names(penguins):
    fitted = JPTClassifier().fit(penguins.drop(columns="species"), penguins["species"])
    assert fitted.model_.posterior("species", given={"flipper_length_mm": 225}).mode() == "Gentoo"


def test_a_regressor_predicts_the_mean_of_few_whole_numbers():
    fitted = JPTRegressor(smooth=False).fit([["a", 1.5]] * 4, [0, 0, 0, 2])
    assert fitted.predict([["a", 1.5]]).tolist() == [0.5]
    assert fitted.model_.variables["x1"].kind == "continuous"
