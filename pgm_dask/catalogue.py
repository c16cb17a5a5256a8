"""The learners by the names that the command line and the pipeline file give them."""

import inspect
from collections.abc import Callable
from typing import Any

import pgm_dask
from pgm_dask.learning.common_options import CommonOptions

KINDS = ("bn", "dn", "jpt", "clusters")


def learner(kind: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(pgm_dask, f"learn_{kind}")
    return function


def options_of(kind: str) -> set[str]:
    return set(inspect.signature(learner(kind)).parameters) - {"data", "options"} | CommonOptions.__optional_keys__
