import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import pgm_dask as pgm
from pgm_dask.core.arrays import top
from pgm_dask.network.counts import reductions
from pgm_dask.network.structure import parts

GROUPS = 8


@pytest.fixture(scope="module")
def rows():
    """Copies of a -> c <- b, c -> d, whose names interleave."""
    rng, columns = np.random.default_rng(0), {}
    for group in range(GROUPS):
        a, b, noise, flip = rng.random((4, 4000))
        c = noise < 0.1 + 0.4 * (a < 0.5) + 0.4 * (b < 0.5)
        columns |= {f"a{group}": a < 0.5, f"b{group}": b < 0.5, f"c{group}": c, f"d{group}": c ^ (flip < 0.2)}
    return pd.DataFrame(columns)


@pytest.fixture
def as_if_wide(monkeypatch):
    monkeypatch.setattr(parts, "_WHOLE_VARIABLES", 8)
    monkeypatch.setattr(parts, "_FEWEST_VARIABLES", 6)
    monkeypatch.setattr(reductions, "_UNSCREENED_VARIABLES", 8)
    monkeypatch.setattr(reductions, "_SCREENING_ROWS", 1000)
    monkeypatch.setattr(reductions, "_SCREENED", 4)


def test_parts_and_screening_find_the_true_graph_and_keep_knowledge(rows, as_if_wide):
    truth = {(f"{parent}{g}", f"{child}{g}") for g in range(GROUPS) for parent, child in ("ac", "bc", "cd")}
    network = pgm.learn_bn(rows, required=[("d0", "a7")], forbidden=[("c3", "d3"), ("d3", "c3")])
    edges = {edge for edge in network.graph.edges if "d3" not in edge}
    assert edges == truth - {("c3", "d3")} | {("d0", "a7")}
    assert not network.graph.has_edge("c3", "d3")
    assert network.graph.edges["c5", "d5"]["mutual_information"] == pytest.approx(mutual_info_score(rows.c5, rows.d5))
    assert network.probability({"d5": True}, {"a5": True}) == pytest.approx(rows.d5[rows.a5].mean(), abs=0.02)


@pytest.mark.parametrize("options", [{"cpd": "regression"}, {"cpd": "tree"}, {"ensemble": 2}, {"refine": False}])
def test_every_form_learns_from_screened_pairs(rows, as_if_wide, options):
    model = pgm.learn_bn(rows, **options)
    assert model.probability({"d2": True}, {"c2": True}) == pytest.approx(rows.d2[rows.c2].mean(), abs=0.02)


def test_top_is_the_start_of_a_stable_sort():
    values = np.random.default_rng(0).integers(5, size=30).astype(float)
    for most in range(33):
        assert top(values, most).tolist() == np.argsort(-values, kind="stable")[:most].tolist()
