from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm

pytestmark = pytest.mark.filterwarnings("ignore::pgm_dask.DataWarning", "ignore::pgm_dask.ApproximationWarning")
PLACES = [("Norway", "Oslo", "no")] * 400 + [("Italy", city, "it") for city in ("Rome", "Milan", "Turin")] * 200
NAMES = ["country", "city", "language"]


def blank(rows):
    return pd.DataFrame(None, range(rows), NAMES, dtype="str")


@pytest.fixture(scope="module", params=[pgm.learn_bn, pgm.learn_jpt, partial(pgm.learn_bn, ensemble=2)])
def places(request):
    return request.param(pd.DataFrame(PLACES, columns=NAMES))


def test_fills_are_possible_together(places):
    assert tuple(places.impute(blank(1)).iloc[0]) in PLACES


def test_draws_follow_the_joint_posterior(places):
    drawn = places.impute(blank(2000), draw=True)
    assert drawn.apply(tuple, axis=1).isin(PLACES).mean() > 0.98
    assert drawn["city"].value_counts(normalize=True)[["Oslo", "Rome"]].tolist() == pytest.approx([0.4, 0.2], abs=0.04)


def test_draws_follow_the_seed_and_each_rows_place(places):
    drawn = places.impute(blank(60), draw=True, seed=1)
    assert not drawn.equals(places.impute(blank(60), draw=True, seed=2))
    assert drawn[30:].equals(places.impute(blank(60)[30:], draw=True, seed=1))
    lazy = dd.from_pandas(blank(60), npartitions=2)
    assert places.impute(lazy, draw=True, seed=1).compute()["city"].tolist() == drawn["city"].tolist()
    repeated = places.impute(lazy.reset_index(drop=True), draw=True).compute()["city"].tolist()
    assert repeated[:30] != repeated[30:]


@pytest.mark.parametrize(("other", "share"), [(999, 0.1), (400, 0.3), (400, 0.5)])
def test_no_fill_lies_in_a_gap(learn, other, share):
    rng = np.random.default_rng(0)
    ages = np.where(rng.random(1500) < share, other, rng.integers(18, 91, 1500))
    assert learn(pd.DataFrame({"age": ages})).impute(pd.DataFrame({"age": [np.nan]}))["age"].item() in {
        *range(50, 59),
        other,
    }
