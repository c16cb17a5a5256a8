"""A posterior as plain values: the JSON that `pgm-dask query` prints and the server sends."""

import warnings
from collections.abc import Sequence
from typing import Any

from pgm_dask.asking.distribution import Distribution
from pgm_dask.asking.given import evidence
from pgm_dask.asking.inference import Method
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.mixture import after
from pgm_dask.columns.variables import Labelled, Variable
from pgm_dask.core.words import words_for

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def answer(
    model: JointModel,
    variable: str,
    given: Sequence[str],
    do: Sequence[str] = (),
    method: Method = "auto",
    seed: int = 0,
) -> dict[str, Any]:
    """Conditions are as typed. Warnings are not raised, but listed under `warnings`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = intervened(model, do)
        posterior = model.posterior(variable, evidence(model._schema, given), method=method, seed=seed)
    optional = {"do": list(do), "warnings": messages(caught)}
    found = _facts(model._schema[model._schema.index(variable)], posterior, list(given))
    return found | {key: texts for key, texts in optional.items() if texts}


def intervened(model: JointModel, do: Sequence[str]) -> JointModel:
    return after(model, evidence(model._schema, do)) if do else model


def messages(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    """Each once, and only those meant for the user."""
    return list(dict.fromkeys(str(one.message) for one in caught if issubclass(one.category, UserWarning)))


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
