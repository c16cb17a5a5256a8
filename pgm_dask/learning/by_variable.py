"""Spreads work that concerns one variable at a time over the workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.variables import Variable
from pgm_dask.learning.coded_table import CodedTable

T = TypeVar("T")

_TASKS_PER_THREAD = 3


def by_variable(
    table: CodedTable, name: str, function: Callable[..., T], variables: Sequence[int], *args: Any, label: str
) -> list[T]:
    """function(index, variable, binning, *args) for each of the variables, in one round."""
    runner, items = table.runner, [(v, table.schema[v], table.binnings[v]) for v in variables]
    step = max(-(-len(items) // (_TASKS_PER_THREAD * runner.threads)), 1)
    tasks = [runner.task(name, _each, function, items[i : i + step], *args) for i in range(0, len(items), step)]
    return [result for results in runner.compute(tasks, label) for result in results]


def _each(function: Callable[..., T], items: list[tuple[int, Variable, Binning]], *args: Any) -> list[T]:
    return [function(*item, *args) for item in items]
