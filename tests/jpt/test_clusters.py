import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import pgm_dask as pgm
from benchmarks.clustering import blobs


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
def test_one_blob_is_one_cluster(correlation, rows):
    assert pgm.learn_clusters(blobs(1, 4, correlation)[0][:rows]).leaves["rule"].tolist() == ["all rows"]


@pytest.mark.parametrize("law", ["uniform", "exponential", "lognormal", "standard_cauchy"])
def test_one_mode_of_another_shape_is_one_cluster(rng, law):
    assert len(pgm.learn_clusters(pd.DataFrame(getattr(rng, law)(size=(2000, 3))).add_prefix("x")).leaves) == 1


@pytest.mark.parametrize("rows", [600, 3000])
@pytest.mark.parametrize("count", range(2, 11))
def test_separated_blobs_are_found(count, rows):
    points, truth = blobs(count, 2 + count % 3)
    assert adjusted_rand_score(truth[:rows], pgm.learn_clusters(points[:rows]).assign(points[:rows])) > 0.9


def test_labels_that_go_together_are_clusters(rng):
    truth = rng.integers(3, size=1000)
    noisy = np.where(rng.random((1000, 6)) < 0.03, rng.integers(3, size=(1000, 6)), truth[:, None])
    rows = pd.DataFrame(noisy.astype(str)).add_prefix("c")
    assert adjusted_rand_score(truth, pgm.learn_clusters(rows).assign(rows)) > 0.9
    assert len(pgm.learn_clusters(rows.apply(lambda column: rng.permutation(column))).leaves) == 1


def test_classes_are_found_in_noisy_yes_no_columns(rng):
    truth = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    chances = np.array([[0.1] * 10, [0.9] * 5 + [0.1] * 5, [0.9] * 10])
    rows = pd.DataFrame(rng.random((3000, 10)) < chances[truth]).add_prefix("c")
    rows = rows.astype("boolean").mask(rng.random(rows.shape) < 0.05)
    assert adjusted_rand_score(truth, pgm.learn_clusters(rows).assign(rows)) > 0.55


def test_pairs_of_columns_that_go_together_are_no_classes(rng):
    coins = rng.random((3000, 4)) < 0.5
    rows = pd.DataFrame(np.hstack([coins, coins ^ (rng.random((3000, 4)) < 0.1)])).add_prefix("c")
    assert len(pgm.learn_clusters(rows).leaves) == 1


def test_a_cluster_has_a_rule_a_path_and_a_profile(rng):
    rows = pd.DataFrame(rng.normal(size=(900, 3)), columns=["a", "b", "noise"])
    rows.loc[300:, "a"] += 30
    rows.loc[600:, "b"] += 10
    groups = pgm.learn_clusters(rows)
    found = groups.assign(rows)
    assert groups.leaves["rows"].tolist() == [300] * 3
    for leaf, cluster in groups.leaves.iterrows():
        assert rows.eval(cluster.rule).equals(found == leaf)
        assert rows.eval(" and ".join(cluster.path)).equals(found == leaf)
    profile = groups.profile(found[899])
    assert list(profile.index) == ["b", "a", "noise"]
    assert profile.loc["b", ["leaf", "overall"]].tolist() == pytest.approx([10, 10 / 3], abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_many_classes_with_markers_of_their_own_are_found(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(8, size=3000)
    rows = pd.DataFrame((np.arange(40) % 8 == classes[:, None]) ^ (rng.random((3000, 40)) < 0.01)).rename(columns=str)
    assert adjusted_rand_score(classes, pgm.learn_clusters(rows).assign(rows)) > 0.85
