"""A posterior as plain values: the JSON that `pgm-dask query` prints and the server sends."""

from typing import Any

from pgm_dask.asking.distribution import Distribution
from pgm_dask.columns.variables import Labelled, Variable
from pgm_dask.core.words import words_for

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def facts(variable: Variable, posterior: Distribution, given: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"variable": variable.name, "kind": variable.kind, "given": given}
    if isinstance(variable, Labelled):
        found["probabilities"] = dict(zip(words_for(variable.values), posterior.probabilities.values(), strict=True))
    elif variable.null_is_state:
        found["null"] = float(posterior._cells[-1])
    if variable.kind != "categorical":
        quantiles = {str(q): posterior.quantile(q) for q in _QUANTILES}
        found |= {"mean": posterior.mean(), "std": posterior.std(), "quantiles": quantiles}
    return found
