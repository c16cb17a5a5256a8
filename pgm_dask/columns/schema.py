"""What a model knows about the table that it came from. `learning.dataset` makes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pgm_dask.columns.variables import Variable
from pgm_dask.core.errors import QueryError, suggestion
from pgm_dask.core.model_file import stored


@stored("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """Variables are numbered in the order of their names, so the order of columns cannot change a model."""

    variables: tuple[Variable, ...]
    columns: tuple[str, ...]  # the same names in the data's order, for showing
    rows: int  # effective ones if there are weights, as are all counts of rows in a model
    left_out: dict[str, str]  # column -> why
    weighted_rows: int = 0  # if there are weights, the rows that they were given to

    def __len__(self) -> int:
        return len(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    def __getitem__(self, index: int) -> Variable:
        return self.variables[index]

    @cached_property
    def indices(self) -> dict[str, int]:
        return {variable.name: index for index, variable in enumerate(self.variables)}

    def index(self, name: str) -> int:
        if not isinstance(name, str):
            raise QueryError(f"A variable's name is text, not {name!r}. {suggestion(name, self.indices)}")
        if name in self.left_out:
            raise QueryError(f"The model leaves out {name!r}: {self.left_out[name]}. Ask about another variable.")
        if name not in self.indices:
            raise QueryError(f"The model has no variable {name!r}. {suggestion(name, self.indices)}")
        return self.indices[name]
