"""Finds the cell of each value in a column, for learning and for scoring alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.columns.axis import Axis, family
from pgm_dask.columns.kernels.lookup import find_cells, tally
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.errors import DataError

Column: TypeAlias = pa.Array | pa.ChunkedArray

_LOOKUP_RANGE = 2**16  # integers this close together are coded through a lookup table


@dataclass(frozen=True)
class Located:
    cells: Ints  # int32; the variable's size where it is not observed, unseen or infinite
    unseen: Bools  # labels that the variable does not have
    positions: Floats | None = None  # on a gridded variable's axis; NaN where there is no number
    rounded: int = 0  # fractions in an integer column
    infinite: int = 0


def locate(variable: Variable, column: Column) -> Located:
    if column.null_count == len(column):  # whatever type it was given
        cells = np.full(len(column), variable.size - variable.null_is_state, np.int32)
        positions = np.full(len(column), np.nan) if isinstance(variable, Gridded) else None
        return Located(cells, np.zeros(len(column), bool), positions)
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(values.type):
        distinct, keys = next(keyed(values))
        assert keys is not None
        found = locate(variable, distinct)
        positions = None if found.positions is None else found.positions[keys]
        return Located(found.cells[keys], found.unseen[keys], positions, found.rounded, found.infinite)
    try:
        if family(values.type) != family(variable.dtype):
            raise TypeError(
                f"it holds {family(values.type) or values.type}, and the model has {family(variable.dtype)}"
            )
        if isinstance(variable, Gridded):
            return _on_grid(variable, values)
        assert isinstance(variable, Labelled)
        return _among_labels(variable, values)
    except (TypeError, pa.ArrowException) as error:
        raise DataError(f"Cannot read column {variable.name!r}: {error}. Convert it to {variable.dtype}.") from error


def keyed(column: Column) -> Iterator[tuple[pa.Array, Ints | None]]:
    """Each chunk as (values, keys), where row r holds values[keys[r]]; keys is None if it simply holds values[r].

    Dictionaries, booleans and small integers thus need work on each distinct value only. Some values may go unused.
    """
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if pa.types.is_dictionary(chunk.type):
            values, keys = chunk.dictionary, chunk.indices.cast(pa.int32())
        elif pa.types.is_boolean(chunk.type):
            values, keys = pa.array([False, True]), chunk.cast(pa.int32())
        elif pa.types.is_integer(chunk.type) and (span := _narrow_span(chunk)):
            values, keys = pa.array(np.arange(*span)).cast(chunk.type), chunk.cast(pa.int32(), safe=False)
            keys = pc.subtract(keys, pa.scalar(span[0], pa.int32())) if span[0] else keys
        else:
            yield chunk, None
            continue
        if keys.null_count:
            values, keys = pa.concat_arrays([values, pa.nulls(1, values.type)]), keys.fill_null(len(values))
        yield values, keys.to_numpy()


def occurrences(keys: Ints, size: int) -> Ints:
    counts = np.zeros(size, np.int64)
    tally(keys, counts)
    return counts


def comparable(values: pa.Array) -> pa.Array:
    """The same values in a type that Arrow can hash and sort; NaN becomes null, and -0.0 becomes 0.0."""
    dtype = values.type
    if pa.types.is_floating(dtype):
        wide = values.cast(pa.float32()) if pa.types.is_float16(dtype) else values
        return pc.if_else(pc.is_nan(wide), None, pc.add(wide, pa.scalar(0, wide.type)))
    if pa.types.is_decimal(dtype) and dtype.bit_width < 128:
        return values.cast(pa.decimal128(dtype.precision, dtype.scale))
    if pa.types.is_string_view(dtype) or pa.types.is_binary_view(dtype):
        return values.cast(pa.large_string() if family(dtype) == "text" else pa.large_binary())
    return values


def _narrow_span(integers: pa.Array) -> tuple[int, int] | None:
    low, high = pc.min_max(integers).as_py().values()
    narrow = low is not None and high - low < min(_LOOKUP_RANGE, len(integers)) and max(-low, high) < 2**31
    return (low, high + 1) if narrow else None


def _on_grid(variable: Gridded, values: pa.Array) -> Located:
    positions = variable.axis.positions(values)
    rounded = 0
    if variable.grid.whole and not pa.types.is_integer(values.type):
        whole = np.rint(positions)
        rounded, positions = int(np.count_nonzero((whole < positions) | (whole > positions))), whole
    cells = np.empty(len(positions), np.int32)
    positions = np.require(positions, requirements=["C", "W"])  # one compiled signature
    find_cells(positions, np.require(variable.grid.edges, requirements=["C", "W"]), variable.size, cells)
    if variable.null_is_state:
        cells[np.isnan(positions)] = variable.size - 1
    if infinite := int(np.isinf(positions).sum()):
        positions = np.where(np.isinf(positions), np.nan, positions)
    return Located(cells, np.zeros(len(cells), bool), positions, rounded, infinite)


def _among_labels(variable: Labelled, values: pa.Array) -> Located:
    values, labels = comparable(values), comparable(variable.labels)
    absent = values.is_null().to_numpy(zero_copy_only=False)
    rounded, infinite = 0, np.zeros(len(values), bool)
    if variable.kind == "integer" and not pa.types.is_integer(values.type):
        exact = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        whole, infinite = np.rint(exact) + 0.0, np.isinf(exact)
        rounded, values = int(np.count_nonzero((whole < exact) | (whole > exact))), pa.array(whole)
    if values.type != labels.type:
        values, labels = _in_one_type(values, labels)
    cells = pc.index_in(values, labels).fill_null(variable.size).to_numpy().copy()
    unseen = (cells == variable.size) & ~absent & ~infinite
    cells[absent] = variable.size - variable.null_is_state
    return Located(cells, unseen, None, rounded, int(infinite.sum()))


def _in_one_type(values: pa.Array, labels: pa.Array) -> tuple[pa.Array, pa.Array]:
    if family(labels.type) in ("text", "bytes"):
        common = pa.large_string() if family(labels.type) == "text" else pa.large_binary()
    elif pa.types.is_integer(values.type) and pa.types.is_integer(labels.type):
        common = pa.decimal128(20)  # holds int64 and uint64 alike
    else:
        axis = Axis(labels.type)
        return pa.array(axis.positions(values)), pa.array(axis.positions(labels))
    return values.cast(common), labels.cast(common)
