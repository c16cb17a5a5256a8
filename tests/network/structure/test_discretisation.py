import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_bins_keep_a_threshold_far_out_in_a_skewed_column(rng):
    dose = rng.lognormal(0, 2, 30_000)
    high = dose > np.quantile(dose, 0.97)
    model = pgm.learn_bn(pd.DataFrame({"dose": dose, "ill": rng.random(len(dose)) < np.where(high, 0.9, 0.05)}), bins=4)
    assert model.probability({"ill": True}, given={"dose": pgm.between(dose[high].min(), None)}) > 0.75


def test_a_count_of_bins_and_explicit_edges(rng):
    bmi = rng.normal(27, 5, 5000)
    rows = pd.DataFrame({"bmi": bmi, "waist": bmi + rng.normal(size=5000), "ill": rng.random(5000) < (bmi >= 30) * 0.5})
    model = pgm.learn_bn(rows, bins={"bmi": [18.5, 25, 30], "waist": 3}, smooth=False, required=[("bmi", "ill")])
    assert (model.cpd("bmi").shape[1], model.cpd("waist").shape[1]) == (4, 3)
    assert model.probability({"bmi": pgm.between(25, 30)}) == pytest.approx(rows.bmi.between(25, 30).mean())
    assert model.probability({"ill": True}, given={"bmi": pgm.between(None, 30, "left")}) == 0


def test_a_rare_label_keeps_its_effect(rng):
    label = rng.choice(["common", "usual", "rare"], 20_000, p=[0.7, 0.298, 0.002])
    model = pgm.learn_bn(pd.DataFrame({"label": label, "ill": (label == "rare") | (rng.random(len(label)) < 0.01)}))
    assert model.probability({"ill": True}, given={"label": "rare"}) > 0.9


def test_a_point_mass_keeps_its_effect(rng):
    amount = rng.normal(size=10_000) * (rng.random(10_000) < 0.7)
    model = pgm.learn_bn(pd.DataFrame({"amount": amount, "idle": amount == 0}))
    assert model.probability({"amount": 0}) == pytest.approx(0.3, abs=0.02)
    assert model.probability({"idle": True}, given={"amount": 0}) > 0.99


def test_thousands_of_labels_keep_their_effect_and_their_own_probabilities(rng):
    shop = rng.integers(2000, size=60_000)
    rows = pd.DataFrame({"shop": [f"s{n}" for n in shop], "late": rng.random(len(shop)) < np.where(shop % 2, 0.9, 0.1)})
    model = pgm.learn_bn(rows)
    assert model.probability({"shop": "s7"}) == pytest.approx((shop == 7).mean(), rel=0.1)
    assert model.probability({"late": True}, given={"shop": {f"s{n}" for n in range(1, 99, 2)}}) > 0.8
