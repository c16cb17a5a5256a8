"""The learners by the names that the command line and the pipeline file give them."""

import inspect
from collections.abc import Callable
from typing import Any

import pgm_dask
from pgm_dask.core.errors import SettingsError
from pgm_dask.learning.common_options import CommonOptions

KINDS = ("bn", "dn", "jpt", "clusters")


def learner(kind: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(pgm_dask, f"learn_{kind}")
    return _learn_or_fit if kind == "bn" else function


def _learn_or_fit(data: Any, graph: Any = None, **options: Any) -> Any:
    if graph is None:
        return pgm_dask.learn_bn(data, **options)
    for name in sorted(options.keys() - _options(pgm_dask.fit_bn)):
        raise SettingsError(f"{name} steers the search for a graph, and graph gives one. Drop one of the two.")
    return pgm_dask.fit_bn(data, graph, **options)


def options_of(kind: str) -> set[str]:
    return _options(getattr(pgm_dask, f"learn_{kind}")) | ({"graph"} if kind == "bn" else set())


def _options(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters) - {"data", "options"} | CommonOptions.__optional_keys__
