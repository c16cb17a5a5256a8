"""A posterior as plain values: the JSON that `pgm-dask query` prints and the server sends."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_dask.asking.distribution import Distribution
from pgm_dask.asking.given import evidence
from pgm_dask.asking.inference import Method
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.mixture import after
from pgm_dask.columns.conditions import is_null
from pgm_dask.columns.variables import Labelled, Variable
from pgm_dask.core.words import words_for

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def answer(
    model: JointModel,
    variable: str | list[str],
    given: Sequence[str],
    do: Sequence[str] = (),
    method: Method = "auto",
    seed: int = 0,
) -> dict[str, Any]:
    """Of one variable or several. Conditions are as typed. Warnings are not raised, but listed under `warnings`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = intervened(model, do)
        schema, known = model._schema, evidence(model._schema, given)
        if isinstance(variable, str):
            posterior = model.posterior(variable, known, method=method, seed=seed)
            found = _facts(schema[schema.index(variable)], posterior, list(given))
        else:
            found = _joint_facts(model.joint_posterior(variable, known, method=method, seed=seed), list(given))
    optional = {"do": list(do), "warnings": messages(caught)}
    return found | {key: texts for key, texts in optional.items() if texts}


def intervened(model: JointModel, do: Sequence[str]) -> JointModel:
    return after(model, evidence(model._schema, do)) if do else model


def messages(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    """Each once, and only those meant for the user."""
    return list(dict.fromkeys(str(one.message) for one in caught if issubclass(one.category, UserWarning)))


def _joint_facts(joint: pd.Series, given: list[str]) -> dict[str, Any]:
    index = joint.index
    words = (np.array(words_for([None if is_null(v) else v for v in level.tolist()]), object) for level in index.levels)
    values = zip(*(own[codes] for own, codes in zip(words, index.codes, strict=True)), strict=True)
    lines = [{"values": list(own), "probability": chance} for own, chance in zip(values, joint.tolist(), strict=True)]
    return {"variables": list(index.names), "given": given, "joint": lines}


def _facts(variable: Variable, posterior: Distribution, given: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"variable": variable.name, "kind": variable.kind, "given": given}
    if isinstance(variable, Labelled):
        found["probabilities"] = dict(zip(words_for(variable.values), posterior.probabilities.values(), strict=True))
    elif variable.null_is_state:
        found["null"] = float(posterior._cells[-1])
    if variable.kind != "categorical":
        quantiles = {str(q): posterior.quantile(q) for q in _QUANTILES}
        found |= {"mean": posterior.mean(), "std": posterior.std(), "quantiles": quantiles}
    return found
