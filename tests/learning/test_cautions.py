import warnings

import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    age = rng.integers(0, 80, 2000)
    married = np.where((age < 20) | (rng.random(2000) < 0.03), None, rng.choice(["yes", "no"], 2000))
    weight = np.where(rng.random(2000) < 0.1 + age / 200, np.nan, rng.normal(70, 9, 2000))
    return pd.DataFrame({"age": age, "married": married, "weight": weight, "note": ["x"] * 40 + [None] * 1960})


@pytest.mark.parametrize("learn", [pgm.learn_bn, pgm.learn_clusters])
def test_one_warning_names_the_nulls_that_do_not_apply(learn, people):
    with pytest.warns(pgm.DataWarning) as caught:
        learn(people)
    (message,) = (str(warning.message) for warning in caught)
    assert "'married' (by 'age')" in message and "null in 'note'" in message and "missing_as_state" in message
    assert "'weight'" not in message


def test_true_makes_a_value_of_every_null(people):
    with warnings.catch_warnings(action="error"):
        model = pgm.learn_bn(people, missing_as_state=True)
    assert model.settings["missing_as_state"] == ("married", "note", "weight")
    assert model.probability({"married": None}, given={"age": 3}) > 0.97
    with pytest.raises(pgm.QueryError):
        model.probability({"age": None})


def test_labels_of_a_handful_of_rows_draw_a_warning():
    rows = pd.DataFrame({"email": [f"{n % 100}@example.org" for n in range(400)], "shop": list("abcd") * 100})
    with pytest.warns(pgm.DataWarning, match="Most labels of 'email' belong.*not anonymous"):
        pgm.learn_jpt(rows, max_leaves=2)
