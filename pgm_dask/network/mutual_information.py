"""Mutual information between all columns, for users."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from pgm_dask.columns.binning import MAX_LEVELS, is_ordered
from pgm_dask.columns.variables import Gridded
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import open_dataset
from pgm_dask.network.counts.reductions import pair_tests
from pgm_dask.network.structure.bin_choice import BinChoice


def mutual_information(
    data: Any, *, bins: int | Mapping[str, int | Sequence[Any]] | None = None, **options: Unpack[CommonOptions]
) -> pd.DataFrame:
    """Mutual information in nats for each pair of columns, over the rows that have both; entropy on the diagonal.

    Categories and few-valued integers count value by value. Other numbers get bins of equal weight. The arguments are
    those of `learn_bn`.

    >>> round(float(pgm.mutual_information(penguins).loc["species", "island"]), 2)
    0.52
    """
    with open_dataset(data, options) as dataset:
        choice, schema = BinChoice.checked(dataset, bins), dataset.schema
        many = [index for index, v in enumerate(schema) if not is_ordered(v) and v.size > MAX_LEVELS]
        counts = [
            choice.wanted(v, schema.rows) if isinstance(v, Gridded) or bins is not None else v.size for v in schema
        ]
        table = dataset.code(
            [choice.even(v, count) for v, count in zip(schema, counts, strict=True)], keep_cells=bool(many)
        )
        nats, _ = pair_tests(table)
        # Codes pool the rarer labels of these columns, so their pairs are counted again, sparsely, label by label.
        sides = [(i, schema[i].size if i in many else int(table.sizes[i]), i in many) for i in range(len(schema))]
        pairs = [(sides[a], b) for a in many for b in sides if b[0] >= a or b[0] not in many]
        tasks = [
            dataset.runner.task("information", _sparse_nats, table.sum("counts", _sparse_counts, *p)) for p in pairs
        ]
        for (a, b), value in zip(pairs, dataset.runner.compute(tasks, "Measuring dependence"), strict=True):
            nats[a[0], b[0]] = nats[b[0], a[0]] = value
    names = [variable.name for variable in schema]
    return pd.DataFrame(nats, names, names).loc[list(schema.columns), list(schema.columns)]


def _sparse_counts(block: Block, *sides: tuple[int, int, bool]) -> sparse.csr_array:
    """A side is a variable, its size, and whether to count its cells rather than its codes."""
    columns = tuple(block.cells(index) if by_cell else block.codes[index] for index, _, by_cell in sides)
    shape = [size + 1 for _, size, _ in sides]
    weights = np.ones(block.rows, np.int64) if block.weights is None else block.weights
    return sparse.csr_array((weights, columns), shape=shape)[:-1, :-1]


def _sparse_nats(counts: sparse.csr_array) -> float:
    cells, rows = counts.tocoo(), max(counts.sum(), 1)
    ratios = cells.data / counts.sum(axis=1)[cells.row] * (rows / counts.sum(axis=0)[cells.col])
    return max(float((cells.data * np.log(ratios)).sum() / rows), 0.0)
