"""Runs one piece of work over rows: at once for pandas, lazily for Dask, and in slabs of bounded size for both."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_dask.core.arrays import Ints
from pgm_dask.core.errors import DataError
from pgm_dask.engine.frames import columns_of, to_arrow
from pgm_dask.inference.protocol import Effort, Method
from pgm_dask.models.model import Model
from pgm_dask.models.question import effort_for
from pgm_dask.models.remarks import Remarks

if TYPE_CHECKING:
    from pgm_dask.stats.coding import Located

_SLAB_VALUES = 2**23  # rows x variables, coded at a time
_RUN_ENTRIES = 2**22  # rows x cells, in one array of probabilities


@dataclass(frozen=True)
class Batch:
    """A slab of rows, as a piece of work gets it."""

    frame: pd.DataFrame
    cells: Ints  # (variables, rows)
    located: dict[int, "Located"]  # for the variables that the frame has
    target: int  # -1 if the job has none
    effort: Effort
    remarks: Remarks

    def runs(self, width: int) -> Iterator[slice]:
        """At least one run of rows, each short enough for `width` numbers a row."""
        return _slices(self.cells.shape[1], _RUN_ENTRIES // max(width, 1))


@dataclass(frozen=True)
class Job:
    """`work` gives a Series or frame with a row for each of a batch's. It never sees the target's own column."""

    model: Model
    work: Callable[[Any, Batch], Any]
    target: str | None = None
    method: Method = "auto"
    seed: int = 0

    def over(self, rows: Any) -> Any:
        """The answers, with the index of `rows`; warns of anything remarkable."""
        if isinstance(rows, pd.DataFrame):
            result, remarks = self.run(rows)
            remarks.warn()
            return result
        from pgm_dask.engine import batch

        if (empty := batch.empty_like(rows)) is None:
            raise DataError(f"rows must be a pandas or Dask dataframe, not {type(rows).__name__}. Convert it to one.")
        meta, remarks = self.run(empty)
        Remarks(remarks.absent).warn()
        return batch.map_rows(_name(self.work), self._run_partition, rows, meta)

    def run(self, frame: pd.DataFrame) -> tuple[Any, Remarks]:
        """The answers for a pandas frame, and what there is to warn about."""
        schema, effort = self.model._schema, effort_for(self.method, self.seed)
        target = -1 if self.target is None else schema.index(self.target)
        needed = schema.indices.keys() - {self.target}
        remarks = Remarks(absent=needed - columns_of(frame).keys())
        if needed and remarks.absent == needed:
            raise DataError(f"The rows have none of the model's columns, such as {min(needed)!r}. Check their names.")
        results = [
            self.work(self.model, self._batch(frame.iloc[slab], target, effort, remarks))
            for slab in _slices(len(frame), _SLAB_VALUES // len(schema))
        ]
        result = pd.concat(results) if len(results) > 1 else results[0]
        return result.set_axis(frame.index), dataclasses.replace(remarks, standard_error=effort.standard_error)

    def _run_partition(self, frame: pd.DataFrame) -> Any:
        from pgm_dask.engine.batch import warn_from_task

        result, remarks = self.run(frame)
        dataclasses.replace(remarks, absent=set()).warn(warn_from_task)
        return result

    def _batch(self, frame: pd.DataFrame, target: int, effort: Effort, remarks: Remarks) -> Batch:
        from pgm_dask.stats.coding import locate  # needs numba, which loading a model does not

        schema = self.model._schema
        table = to_arrow(frame.loc[:, [str(name) in schema.indices and str(name) != self.target for name in frame]])
        present, located = set(table.column_names), {}
        cells = np.empty((len(schema), len(frame)), np.int32)
        for index, variable in enumerate(schema):
            if variable.name not in present or index == target:
                cells[index] = variable.size
                continue
            located[index] = found = locate(variable, table[variable.name])
            cells[index] = found.cells
            remarks.unseen[variable.name] += int(np.count_nonzero(found.unseen))
            remarks.rounded[variable.name] += found.rounded
            remarks.infinite[variable.name] += found.infinite
        return Batch(frame, cells, located, target, effort, remarks)


def _slices(rows: int, most: int) -> Iterator[slice]:
    most = max(most, 1)
    return (slice(start, start + most) for start in range(0, max(rows, 1), most))


def _name(work: Callable[..., Any]) -> str:
    """For Dask's dashboard."""
    return getattr(work, "func", work).__name__.strip("_")
