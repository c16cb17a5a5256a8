"""Lazy Dask frames of answers. The function, and so the model that it holds, enters the graph once."""

import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd


def empty_like(rows: Any) -> pd.DataFrame | None:
    """The columns and types of a Dask dataframe; None for anything else."""
    return rows._meta if isinstance(rows, dd.DataFrame) else None


def map_rows(name: str, function: Callable[[pd.DataFrame], Any], rows: Any, meta: Any) -> Any:
    return rows.map_partitions(_call, _shared(function), meta=meta, enforce_metadata=False, token=name)


def generate(function: Callable[[int], pd.DataFrame], parts: int, meta: pd.DataFrame) -> Any:
    """A frame whose partition i is `function(i)`."""
    shared, name = _shared(function), f"sample-{uuid.uuid4().hex}"
    tasks = [dask.delayed(_call)(part, shared, dask_key_name=(name, part)) for part in range(parts)]
    with dask.config.set({"dataframe.convert-string": False}):  # it would turn booleans and dates into text
        return dd.from_delayed(tasks, meta, verify_meta=False)


def warn_from_task(message: str, category: type[Warning], stacklevel: int) -> None:
    """Warns here, and from a worker on its clients too."""
    from distributed import warn

    warn(message, category, stacklevel)


def _shared(function: Callable[..., Any]) -> Any:
    return dask.delayed(function, name=f"model-{uuid.uuid4().hex}", traverse=False)


def _call(argument: Any, function: Callable[[Any], Any]) -> Any:
    return function(argument)
