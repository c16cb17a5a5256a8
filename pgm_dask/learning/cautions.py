"""Warns, once the table is coded, of columns that a model would take at face value and a user might not."""

import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from pgm_dask.columns.axis import python_values
from pgm_dask.columns.binning import Binning, levels
from pgm_dask.columns.events import whole
from pgm_dask.columns.far_values import is_nines
from pgm_dask.columns.schema import Schema
from pgm_dask.columns.variables import Gridded, Variable
from pgm_dask.core.arrays import Bools, Ints
from pgm_dask.core.errors import DataWarning, users_line
from pgm_dask.core.words import counted, listed, text
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable

_HANDFUL, _FEWEST_LABELS = 5, 20  # rows that make a label a person's own; labels that make a column a list of people
_CODE_GAP = 100  # steps between neighbouring values; measurements that repeat lie closer
_NEARLY_ALL = 0.9  # of the rows: blank in a column, or in the group of rows that it does not apply to
_DECIDED = 0.7  # of a column's nulls that such groups hold; the rest may be ordinary gaps
_FEWEST_ROWS = 10  # in such a group
_SAMPLED_ROWS, _MOST_DECIDERS, _BINS = 2**13, 128, 48


def warn_of(table: CodedTable, seed: int) -> None:
    for message in (_far_values(table.schema), _personal_labels(table.schema), _telling_nulls(table, seed)):
        if message:
            warnings.warn(message, DataWarning, stacklevel=users_line())


def _far_values(schema: Schema) -> str | None:
    found = []
    for variable in schema:
        # Most rows at one far value, such as 0, are the column's norm, unless it is the customary 999.
        cells = [
            c for c in variable.far if 2 * variable.counts[c] < variable.counts.sum() or is_nines(variable.means[c])
        ]
        for cell, value in zip(
            cells, python_values(whole(variable).modes(np.array(cells, int))) if cells else [], strict=True
        ):
            rows = counted(math.ceil(variable.counts[cell]), "effective row" if schema.weighted_rows else "row")
            found.append(
                f"{text(value)} in {variable.name!r} ({rows}{', left out of means' * (cell in variable.outliers)})"
            )
    if not found:
        return None
    return (
        f"Some values lie far out from the rest of their column: {listed(found)}. Each keeps its share of the "
        "probability. If it stands for 'unknown', make it null."
    )


def _personal_labels(schema: Schema) -> str | None:
    handful = _HANDFUL * schema.rows / (schema.weighted_rows or schema.rows)

    def is_personal(variable: Variable) -> bool:
        held = variable.counts[variable.counts > 0] if variable.kind == "categorical" else _rows_by_code(variable)
        return len(held) >= _FEWEST_LABELS and bool(np.median(held) <= handful)

    if not (names := _names(variable for variable in schema if is_personal(variable))):
        return None
    return (
        f"Most labels of {names} belong to a handful of rows each. The model and its samples will show such a label "
        "beside its true values, so they are not anonymous. Use exclude if it identifies people."
    )


def _rows_by_code(variable: Variable) -> Ints:
    """Of each value, if they are long whole numbers that the model lists one by one, as it would a patient's."""
    if not isinstance(variable, Gridded) or variable.kind != "integer":
        return np.empty(0, np.int64)
    grid = variable.grid
    rows = np.rint(variable.counts[grid.cell_of] * np.exp(grid.log_shares)).astype(np.int64)[grid.is_single]
    gaps = np.diff(grid.lows[grid.is_single]) / max(variable.step, 1)
    is_listed = len(gaps) and rows.sum() >= _NEARLY_ALL * variable.counts.sum() and np.median(gaps) > _CODE_GAP
    return rows if is_listed else rows[:0]


def _telling_nulls(table: CodedTable, seed: int) -> str | None:
    """Nulls that look like "does not apply": a model would fill them in, and so marry infants."""
    schema = table.schema
    blank = [variable for variable in schema if variable.nulls >= _NEARLY_ALL * schema.rows]
    gapped = [v for v, variable in enumerate(schema) if _FEWEST_ROWS <= variable.nulls < _NEARLY_ALL * schema.rows]
    decided = []
    if gapped:
        fullest = np.argsort([variable.nulls for variable in schema], kind="stable")[:_MOST_DECIDERS].tolist()
        block, deciders = table.sample(_SAMPLED_ROWS, seed).blocks[0], {v: levels(schema[v], _BINS) for v in fullest}
        task = table.runner.task("nulls", _deciders, block, table.binnings, gapped, deciders)
        (found,) = table.runner.compute([task], "Looking at nulls")
        decided = [f"{schema[v].name!r} (by {schema[by].name!r})" for v, by in found.items()]
    parts = [f"Another column all but decides the nulls of {listed(decided, len(decided))}."] * bool(decided)
    parts += [f"Nearly all rows are null in {_names(blank)}."] * bool(blank)
    remedy = (
        "A null counts as an unknown value, so answers and fills speak as if every row had one. Where it means 'does "
        "not apply', name the column in missing_as_state, or set that to True."
    )
    return " ".join([*parts, remedy]) if parts else None


def _deciders(
    block: Block, binnings: Sequence[Binning], gapped: list[int], deciders: dict[int, Binning]
) -> dict[int, int]:
    """For each gapped variable whose nulls gather in some bins of another, the one that holds most of them there."""
    is_null = np.array([block.codes[v] == binnings[v].size for v in gapped])
    best, found = np.full(len(gapped), _DECIDED), np.full(len(gapped), -1)
    for other, binning in deciders.items():
        has_cells = other in block.fine or binnings[other].is_identity
        codes, size = (
            (binning.codes[block.cells(other)], binning.size)
            if has_cells
            else (block.codes[other], binnings[other].size)
        )
        shares = _decided_shares(is_null, codes, size)
        found, best = np.where(shares > best, other, found), np.maximum(shares, best)
    return {v: int(by) for v, by in zip(gapped, found, strict=True) if by >= 0}


def _decided_shares(is_null: Bools, codes: Ints, size: int) -> np.ndarray:
    """For each row of `is_null`, the share of its nulls in bins that are nearly all null, where `codes` has one."""
    rows, order = np.bincount(codes, minlength=size + 1), np.argsort(codes, kind="stable")
    held = np.flatnonzero(rows)
    nulls = np.add.reduceat(is_null[:, order], (np.cumsum(rows) - rows)[held], axis=1, dtype=np.int32)[:, held < size]
    rows = rows[held[held < size]]
    is_void = (nulls >= _NEARLY_ALL * rows) & (rows >= _FEWEST_ROWS)
    inside, elsewhere = (nulls * is_void).sum(axis=1), (rows * ~is_void).sum(axis=1)
    applies = 2 * (nulls.sum(axis=1) - inside) < elsewhere  # or it is merely blank throughout
    return np.asarray(applies * inside / np.maximum(nulls.sum(axis=1), 1))


def _names(variables: Iterable[Variable]) -> str:
    return listed([repr(variable.name) for variable in variables])
