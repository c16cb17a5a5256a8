"""Step 3 of MidBN: a table for each family, from all rows. Smoothing shrinks it toward an additive fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_dask.core.arrays import Floats, Ints, normalised
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.counts.reductions import family_counts
from pgm_dask.network.cpds import TableCPD
from pgm_dask.network.graph import Parents
from pgm_dask.network.parameters import nulls
from pgm_dask.network.parameters.additive import Cases, corrected, regress
from pgm_dask.network.parameters.features import Features

Counts = Floats | Ints
_STRENGTHS = 4.0 ** np.arange(-1, 8)  # of smoothing, in rows
_FILLED = 1000  # rows in every case of a table, where no smoothing could show
# EM runs on the sample, whose chains carry on from step to step. A small table is repeated, to average out the draws.
_EM_FEWEST_ROWS = 2**12
_EM_DRAWS, _FEWEST_STEPS, _MOST_STEPS = 2**26, 8, 40  # bins weighed over all steps; 40 settle with 85% nulls
_FAMILIES_A_TASK = 16


@dataclass(frozen=True, eq=False)
class Prior:
    """What a table's rows are shrunk toward, and for how many rows that counts."""

    probabilities: Floats  # broadcasts to the table
    strength: float

    def table(self, parents: tuple[int, ...], counts: Counts) -> TableCPD:
        """A case that no row has gets the prior, even without smoothing."""
        strengths = np.where(counts.any(axis=-1, keepdims=True), self.strength, 1.0)
        return TableCPD(parents, normalised(counts + strengths * self.probabilities))


@dataclass(frozen=True, eq=False)
class Smoother:
    features: Sequence[Features] | None  # by variable; None for plain frequencies
    marginals: Sequence[Floats]
    required: Parents

    def prior(self, child: int, parents: tuple[int, ...], counts: Counts, observed: Counts) -> Prior:
        """`observed` counts the rows that have the whole family. They alone set the strength: draws echo the prior."""
        if self.features is None:
            return Prior(normalised(counts.reshape(-1, counts.shape[-1]).sum(axis=0)), 0.0)
        cases = Cases.of_table(counts) if parents else None
        if cases is None or not len(cases.weights) or (counts.sum(axis=-1).min() >= _FILLED and counts.all()):
            return Prior(self.marginals[child], 0.5)
        own, theirs = self.features[child], [self.features[parent] for parent in parents]
        fit = regress([cases], own, theirs, [parent in self.required[child] for parent in parents])
        probabilities = corrected(fit, cases, own, theirs).table()
        return Prior(probabilities, _best_strength(observed, probabilities))


def fit_tables(
    table: CodedTable, sample: CodedTable, parents: Parents, smoother: Smoother, seed: int
) -> tuple[list[TableCPD], CaseCounts]:
    runner, shared = table.runner, table.runner.share(smoother)
    observed = family_counts(table, [(*family, child) for child, family in enumerate(parents)], "Counting families")
    counts: Sequence[Counts] = observed
    if table.has_nulls:  # rows that have a whole family need not be typical, so they are only where EM starts
        task = runner.task(
            "em", _expectation_maximisation, sample.blocks[0], parents, observed, shared, stream(seed, "em")
        )
        ((counts, cpds),) = runner.compute([task], "Accounting for nulls")
        if sample.rows < table.rows:
            task = table.sum("counts", nulls.expected_counts, runner.share(cpds), stream(seed, "fill"))
            (counts,) = runner.compute([task], "Counting families")
    families = list(zip(range(len(parents)), parents, counts, observed, strict=True))
    step = min(_FAMILIES_A_TASK, -(-len(families) // (2 * runner.threads)))
    tasks = [
        runner.task("table", _fit, shared, families[first : first + step]) for first in range(0, len(families), step)
    ]
    fitted = [cpd for found in runner.compute(tasks, "Fitting tables") for cpd in found]
    return fitted, CaseCounts(tuple(np.asarray(own.sum(axis=-1)) for own in observed))


def plain_tables(parents: Parents, counts: Sequence[Counts]) -> list[TableCPD]:
    """Shrunk toward the marginal only, which is quick enough to be redone at each step of a search."""
    tables = []
    for family, own in zip(parents, counts, strict=True):
        marginal = normalised(own.reshape(-1, own.shape[-1]).sum(axis=0) + 0.5)
        tables.append(Prior(marginal, _best_strength(own, marginal)).table(family, own))
    return tables


def _fit(smoother: Smoother, families: list[tuple[int, tuple[int, ...], Counts, Counts]]) -> list[TableCPD]:
    return [smoother.prior(*family).table(*family[1:3]) for family in families]


def _best_strength(counts: Counts, prior: Floats) -> float:
    """That under which each row, left out in turn, is likeliest."""
    held = counts >= 1
    seen, rows = counts[held], np.broadcast_to(counts.sum(axis=-1, keepdims=True), counts.shape)[held]
    strengths = _STRENGTHS[:, None]
    predicted = (seen - 1 + strengths * np.broadcast_to(prior, counts.shape)[held]) / (rows - 1 + strengths)
    scores = np.log(predicted + 1e-12) @ seen
    return float(_STRENGTHS[np.flatnonzero(scores >= scores.max() - 1e-9)[-1]]) if len(seen) else float(_STRENGTHS[1])


def _expectation_maximisation(
    block: Block, parents: Parents, observed: list[Ints], smoother: Smoother, seed: int
) -> tuple[list[Floats], list[TableCPD]]:
    """Expected counts, as the mean of the last quarter of the steps; and tables without zeros that go with them."""
    copies, sizes = -(-_EM_FEWEST_ROWS // block.rows), np.array([own.shape[-1] for own in observed])
    block = Block(0, np.tile(block.codes, copies))
    draws = (block.codes == sizes[:, None]).sum(axis=1) @ sizes
    filled, steps = block.codes.copy(), int(np.clip(_EM_DRAWS // max(draws, 1), _FEWEST_STEPS, _MOST_STEPS))
    counts: Sequence[Counts] = observed
    totals: list[Floats] = [np.zeros(own.shape) for own in observed]
    for step in range(steps):
        if smoother.features is None:
            cpds = plain_tables(parents, counts)
        else:
            if step in (0, steps // 4, steps // 2):
                priors = [
                    smoother.prior(child, *family)
                    for child, family in enumerate(zip(parents, counts, observed, strict=True))
                ]
            cpds = [prior.table(family, own) for prior, family, own in zip(priors, parents, counts, strict=True)]
        informed = nulls.advance(block, filled, cpds, stream(seed, str(step)), 1 + (step == 0))
        counts = [own / copies for own in nulls.informed_counts(Block(0, filled), informed, cpds)]
        if step >= steps - steps // 4:
            totals = [total + own / (steps // 4) for total, own in zip(totals, counts, strict=True)]
    return totals, cpds
