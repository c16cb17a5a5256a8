"""Samples of any size, drawn in parts that each need only their own number."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgm_dask.asking.inference import Effort, Method
from pgm_dask.asking.model import Model
from pgm_dask.asking.question import Question
from pgm_dask.core.seeds import stream

_PART_VALUES = 2**22  # rows x variables


@dataclass(frozen=True)
class Sample:
    model: Model
    question: Question
    rows: int
    method: Method
    seed: int

    def whole(self) -> tuple[pd.DataFrame, float | None]:
        """The rows, and their standard error if they are not exact."""
        efforts = [self._effort(part) for part in range(self._parts)]
        frame = pd.concat([self._draw(self._positions(part), effort) for part, effort in enumerate(efforts)])
        return frame, max((e.standard_error for e in efforts if e.standard_error is not None), default=None)

    def lazy(self) -> tuple[Any, float | None]:
        """The same rows as a Dask dataframe. One trial row shows their types and whether they will be exact."""
        from pgm_dask.tables.lazy_answers import generate

        meta = self._draw(range(1), trial := self._effort(0)).iloc[:0]
        return generate(self._part, self._parts, meta), trial.standard_error

    @property
    def _part_rows(self) -> int:
        return _PART_VALUES // len(self.model._schema)

    @property
    def _parts(self) -> int:
        return max(1, -(-self.rows // self._part_rows))

    def _positions(self, part: int) -> range:
        return range(self.rows)[part * self._part_rows : (part + 1) * self._part_rows]

    def _effort(self, part: int) -> Effort:
        return Effort(self.method, stream(self.seed, f"sample {part}"))

    def _part(self, part: int) -> pd.DataFrame:
        return self._draw(self._positions(part), self._effort(part))

    def _draw(self, positions: range, effort: Effort) -> pd.DataFrame:
        schema = self.model._schema
        cells = self.model._inference.draw(len(positions), self.question.evidence, effort)
        columns = {
            variable.name: variable.to_pandas(self.question.event(index).draw(cells[index], effort.rng))
            for index, variable in enumerate(schema)
        }
        return pd.DataFrame({name: columns[name] for name in schema.columns}, copy=False).set_axis(positions)
