"""Model files of each format version, with the answers that they gave when they were written.

Never write a released version again. For a new one: python -m tests.test_stored
"""

import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm
from pgm_dask.core import model_file
from pgm_dask.sklearn import JPTClassifier

STORED = Path(__file__).parent / "stored"
MODELS = {
    "network": (pgm.learn_bn, {"bins": {"amount": [1, 5]}, "missing_as_state": ["note"], "refine": False}),
    "tree-cpds": (pgm.learn_bn, {"cpd": "tree", "ensemble": 2}),
    "dependency": (pgm.learn_dn, {}),
    "tree": (pgm.learn_jpt, {"max_leaves": 4}),
    "clusters": (pgm.learn_clusters, {}),
    "regression": (pgm.learn_bn, {"cpd": "regression"}),
    "linked": (pgm.learn_jpt, {}),
}


def answers(model, rows):
    score = model.pseudo_log_likelihood if isinstance(model, pgm.DependencyNetwork) else model.log_likelihood
    return [*score(rows), *model.predict_proba(rows, "late")[True], *model.predict(rows, "amount")]


@pytest.mark.parametrize("version", range(1, model_file.VERSION + 1))
def test_stored_models_give_their_stored_answers(version):
    folder = STORED / str(version)
    rows = pd.read_parquet(folder / "rows.parquet")
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        assert answers(pgm.load(folder / f"{name}.pgm"), rows) == pytest.approx(expected), name


@pytest.mark.parametrize("name", ["network", "tree"])
def test_a_model_of_version_1_fills_in_the_mean_even_in_a_gap(name):
    model = pgm.load(STORED / "1" / f"{name}.pgm")
    rows = pd.read_parquet(STORED / "1" / "rows.parquet").assign(amount=np.nan, late=None, shop=None, day=None)
    assert model.impute(rows)["amount"].tolist() == pytest.approx(model.predict(rows, "amount").tolist())


def test_a_pickle_holds_the_model_file_and_names_nothing_that_may_move(penguins):
    estimator = JPTClassifier(max_leaves=3).fit(penguins.drop(columns="species"), penguins["species"])
    content = pickle.dumps(estimator)
    named = {word for _, word, _ in pickletools.genops(content) if str(word).startswith("pgm_dask")}
    assert named == {"pgm_dask", "pgm_dask.sklearn"}
    assert pickle.loads(content).model_.log_likelihood(penguins).equals(estimator.model_.log_likelihood(penguins))


def write_stored(folder):
    rng = np.random.default_rng(0)
    late = rng.random(150) < 0.4
    columns = {
        "late": late,
        "shop": pd.Categorical(np.where(late ^ (rng.random(150) < 0.1), "north", "süd")),
        "items": pd.array(rng.integers(-1, 2, 150) * late, "Int8"),
        "amount": rng.lognormal(2 * late) * (rng.random(150) < 0.6),
        "day": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(9, size=150) + 20 * late, "D"),
        "note": np.where(late, "1", None),
    }
    rows, found = pd.DataFrame(columns), {}
    folder.mkdir(parents=True)
    rows[:6].to_parquet(folder / "rows.parquet")
    for name, (learn, settings) in MODELS.items():
        model = learn(rows, **settings)
        model.save(folder / f"{name}.pgm")
        found[name] = answers(model, rows[:6])
    (folder / "answers.json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    write_stored(STORED / str(model_file.VERSION))
