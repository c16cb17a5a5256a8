"""Soft evidence and joint posteriors, against sums of plain probabilities."""

import warnings

import numpy as np
import pytest

import pgm_dask as pgm
from pgm_dask.asking.given import evidence

YOUNG, OLD = pgm.between(None, 43, "neither"), pgm.between(43, None)
SOFT = [
    ("group", {"a": 0.9, "c": 0.2}, "group~{a:0.9,c:0.2}"),
    ("age", {YOUNG: 1, OLD: 7}, "age ~ <43:1, >=43:7"),
    ("dose", {None: 0.3, pgm.between(4.1, 5.2): 0.6}, "dose~{null:0.3,4.1..5.2:0.6}"),
]


@pytest.fixture(scope="module", params=["network", "tree", "mixture"])
def model(request, mixed):
    learn, options = pgm.learn_bn if request.param != "tree" else pgm.learn_jpt, {"missing_as_state": ["dose"]}
    return learn(mixed[["group", "flag", "age", "dose"]], ensemble=1 + (request.param == "mixture"), **options)


@pytest.mark.parametrize(("name", "weights", "typed"), SOFT)
def test_soft_evidence_weighs_each_value(model, name, weights, typed):
    def mass(event):
        return sum(weight * model.probability(event | {name: value}) for value, weight in weights.items())

    first = next(iter(weights))
    for given in ({name: pgm.likelihood(weights)}, evidence(model._schema, [typed])):
        assert model.probability({"flag": True}, given) == pytest.approx(mass({"flag": True}) / mass({}))
        assert model.posterior("flag", given).probabilities[True] == pytest.approx(mass({"flag": True}) / mass({}))
        own = weights[first] * model.probability({name: first}) / mass({})
        assert model.probability({name: first}, given) == pytest.approx(own)


def test_summaries_samples_and_modes_follow_soft_evidence(model):
    given = {"age": pgm.likelihood({YOUNG: 1, OLD: 7})}
    young, posterior = model.probability({"age": YOUNG}, given), model.posterior("age", given)
    means = [model.posterior("age", {"age": part}).mean() for part in (YOUNG, OLD)]
    assert posterior.cdf(42) == pytest.approx(young)
    assert posterior.mean() == pytest.approx(np.dot([young, 1 - young], means))
    assert (model.sample(4000, given)["age"] < 43).mean() == pytest.approx(young, abs=0.02)
    given["dose"] = None
    with warnings.catch_warnings(action="ignore", category=pgm.ApproximationWarning):
        for values, score in model.most_probable(given, k=3):
            assert np.exp(score) == pytest.approx(model.probability(values, given))


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: pgm.likelihood({"a": -1}),
        lambda model: pgm.likelihood({"a": 0}),
        lambda model: pgm.likelihood([0.2, 0.8]),
        lambda model: model.posterior("flag", {"group": pgm.likelihood({"z": 1})}),
        lambda model: model.posterior("flag", {"age": pgm.likelihood({OLD: 1, 50: 2})}),
        lambda model: model.probability({"group": pgm.likelihood({"a": 1})}),
        lambda model: evidence(model._schema, ["group~a"]),
        lambda model: evidence(model._schema, ["group~a:often"]),
        lambda model: model.joint_posterior(["age", "age"]),
        lambda model: model.joint_posterior(["flag", "age"], {"group": "a", "age": set()}),
    ],
)
def test_mistakes_are_refused(model, ask):
    with pytest.raises(pgm.QueryError):
        ask(model)


def test_a_joint_posterior_holds_the_probability_of_each_combination(model):
    given, names = {"age": OLD, "flag": pgm.likelihood({True: 2, False: 1})}, ["age", "group", "flag"]
    joint = model.joint_posterior(names, given)
    assert joint.index.names == names and joint.sum() == pytest.approx(1)
    for values, found in joint.iloc[::5].items():
        assert found == pytest.approx(model.probability(dict(zip(names, values, strict=True)), given))


def test_evidence_beyond_the_training_rows_warns(model, mixed):
    for age in (500, 3, pgm.between(90, None)):
        with pytest.warns(pgm.DataWarning, match="every value of 'age'"):
            model.posterior("flag", {"age": age})
    with warnings.catch_warnings(action="error", category=pgm.DataWarning):
        model.posterior("flag", {"age": int(mixed["age"].max()), "dose": mixed["dose"].min()})
