"""Step 3 of MidBN: a table for each family, by maximum likelihood over all rows."""

from collections.abc import Sequence

import numpy as np

from pgm_dask.core.arrays import Floats, Ints, normalised
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.cpds import TableCPD
from pgm_dask.network.diagnostics import DeletedEdge
from pgm_dask.network.graph import Parents
from pgm_dask.network.parameters import nulls
from pgm_dask.network.structure.knowledge import Knowledge, table_cells
from pgm_dask.network.structure.order_search import learned_table_limit
from pgm_dask.network.structure.reductions import family_counts

TOO_LARGE = "the family was too large for a table"
_STRENGTHS = 4.0 ** np.arange(-1, 5)  # of smoothing, in rows
# EM runs on the sample, whose chains carry on from step to step. A small table is repeated, to average out the draws.
_EM_STEPS, _EM_AVERAGED, _EM_FEWEST_ROWS = 40, 10, 2**13


def shed_parents(
    parents: Parents, table: CodedTable, information: Floats, knowledge: Knowledge
) -> tuple[Parents, list[DeletedEdge]]:
    """Drops each family's weakest parents until it keeps to max_parents and to the size of a table."""
    kept, deleted = [], []
    for child, family in enumerate(parents):
        required = knowledge.required[child]
        ranked = [*required, *sorted(set(family) - set(required), key=lambda p: (-information[child, p], p))]
        while len(ranked) > len(required):
            if len(ranked) > knowledge.max_parents:
                deleted.append(DeletedEdge(ranked.pop(), child, "over max_parents"))
            elif table_cells(table.sizes, (*ranked, child)) > learned_table_limit(table.rows):
                deleted.append(DeletedEdge(ranked.pop(), child, TOO_LARGE))
            else:
                break
        kept.append(tuple(sorted(ranked)))
    return kept, deleted


def fit_tables(table: CodedTable, sample: CodedTable, parents: Parents, smooth: bool, seed: int) -> list[TableCPD]:
    counted = family_counts(table, [(*family, child) for child, family in enumerate(parents)], "Fitting tables")
    counts: Sequence[Floats | Ints] = counted
    if table.has_nulls:  # rows that have a whole family need not be typical, so they are only where EM starts
        task = sample.runner.task(
            "em", _expectation_maximisation, sample.blocks[0], parents, counted, stream(seed, "em")
        )
        (counts,) = sample.runner.compute([task], "Accounting for nulls")
        if sample.rows < table.rows:
            task = table.sum(
                "counts",
                nulls.expected_counts,
                table.runner.share(table_cpds(parents, counts, True)),
                stream(seed, "fill"),
            )
            (by_leaf,) = table.runner.compute([task], "Fitting tables")
            counts = [nulls.as_table(found, shaped.shape) for found, shaped in zip(by_leaf, counted, strict=True)]
    return table_cpds(parents, counts, smooth)


def table_cpds(parents: Parents, counts: Sequence[Floats | Ints], smooth: bool) -> list[TableCPD]:
    return [_table_cpd(family, table, smooth) for family, table in zip(parents, counts, strict=True)]


def _table_cpd(parents: tuple[int, ...], counts: Floats | Ints, smooth: bool) -> TableCPD:
    """Smoothing shrinks each row towards the variable's marginal, as far as best predicts each left-out row.

    A combination of parents that no row has gets that marginal either way.
    """
    rows = counts.sum(axis=-1, keepdims=True)
    marginal = normalised(counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 0.5 * smooth)
    strength = float(_STRENGTHS[np.argmax(_leave_one_out(counts, marginal))]) if smooth else 0.0
    probabilities = normalised(counts + np.where(rows > 0, strength, 1.0) * marginal) if parents else marginal
    return TableCPD(parents, probabilities)


def _leave_one_out(counts: Floats | Ints, marginal: Floats) -> Floats:
    flat = counts.reshape(-1, len(marginal))
    row, state = np.nonzero(flat >= 1)
    seen, strengths = flat[row, state], _STRENGTHS[:, None]
    predicted = (seen - 1 + strengths * marginal[state]) / (flat.sum(axis=1)[row] - 1 + strengths)
    return np.asarray((seen * np.log(predicted)).sum(axis=1))


def _expectation_maximisation(block: Block, parents: Parents, start: list[Ints], seed: int) -> list[Floats]:
    copies = -(-_EM_FEWEST_ROWS // block.rows)
    block = Block(0, np.tile(block.codes, copies))
    filled = block.codes.copy()
    counts: Sequence[Floats | Ints] = start
    totals = [np.zeros(table.shape) for table in start]
    for step in range(_EM_STEPS):
        by_leaf = nulls.advance(block, filled, table_cpds(parents, counts, True), stream(seed, str(step)), 1)
        drawn = [nulls.as_table(found, table.shape) for found, table in zip(by_leaf, start, strict=True)]
        counts = [table / copies for table in drawn]
        if step >= _EM_STEPS - _EM_AVERAGED:
            totals = [total + table for total, table in zip(totals, drawn, strict=True)]
    return [total / (copies * _EM_AVERAGED) for total in totals]
