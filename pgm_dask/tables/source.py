"""What learners and writers see of any input: a schema, and rows in a fixed order, cut into tiles of bounded size.

`opening` chooses the subclass: `parquet`, `csv_source`, `memory_source` or `dask_source`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import pyarrow as pa
from dask.delayed import Delayed

from pgm_dask.core.errors import DataError, suggestion
from pgm_dask.tables.listing import FileRecord

Compute = Callable[[list[Delayed]], Sequence[Any]]


@dataclass(frozen=True)
class Stripe:
    """Consecutive rows, never none. Each tile computes to an Arrow table of all these rows and some of the columns.

    Text, bytes and dictionary columns may arrive dictionary-encoded, each chunk with a dictionary of its own.
    """

    start: int
    rows: int
    tiles: list[Any]  # a source's Delayed, or a Task once the workers hold the tile


class Source(ABC):
    name: str  # for messages and records, so without credentials
    schema: pa.Schema  # a field is a dictionary only if it was stored as one
    pandas_types: dict[str, str]  # the dtypes that Arrow's `to_pandas` would not give

    @abstractmethod
    def stripes(self, columns: Sequence[str], *, threads: int, compute: Compute) -> list[Stripe]:
        """All rows of these columns, with work for `threads` threads. Calls `compute` if rows have to be counted."""

    @abstractmethod
    def frame(self, columns: Sequence[str] | None = None) -> dd.DataFrame:
        """The same rows as a lazy dataframe of ArrowDtype columns, with exactly the schema's types."""

    def files(self) -> list[FileRecord]:
        return []

    def check_unchanged(self) -> None:
        """Raise DataError if files were rewritten, added or removed since opening."""
        return

    def _select(self, columns: Sequence[str] | None) -> pa.Schema:
        if columns is None:
            return self.schema
        known = self.schema.names
        if unknown := sorted(set(columns).difference(known)):
            raise DataError(f"There is no column {unknown[0]!r} in {self.name}. {suggestion(unknown[0], known)}")
        return pa.schema([self.schema.field(name) for name in columns])
