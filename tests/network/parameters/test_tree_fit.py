import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm


def test_a_tree_affords_parents_that_a_table_cannot():
    rng = np.random.default_rng(0)
    causes = pd.DataFrame(rng.random((4000, 20)) < 0.04).add_prefix("x")
    rows = causes.assign(alarm=causes.any(axis=1))
    train, test, tiers = rows[:2000], rows[2000:], [list(causes), ["alarm"]]
    table, tree = (pgm.learn_bn(train, cpd=cpd, tiers=tiers).log_likelihood(test).mean() for cpd in ("table", "tree"))
    assert tree > table + 0.2


def test_nltcs_beside_the_published_figures(shared):
    train, valid, test = (shared / "twenty" / f"nltcs.{part}.parquet" for part in ("train", "valid", "test"))
    published = pd.read_csv(shared / "twenty" / "published.csv").set_index(["dataset", "method"]).mean_test_ll_nats
    one, many = (pgm.learn_bn([train, valid], cpd="tree", ensemble=n) for n in (1, 8))
    scores = [model.log_likelihood(pd.read_parquet(test)).mean() for model in (one, many)]
    assert scores[0] / published.loc["nltcs"]["WinMine"] < 1.005
    assert scores[1] > scores[0]
    assert len(many.members) == 8
    assert sum(many.weights) == pytest.approx(1)
