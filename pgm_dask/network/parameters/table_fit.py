"""Step 3 of MidBN: a table for each family, from all rows. Smoothing shrinks it toward an additive fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints, normalised
from pgm_dask.core.seeds import stream
from pgm_dask.engine.runner import Runner, add_up
from pgm_dask.engine.tasks import Task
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
_EM_ERROR = 1e-3  # of the starting error, where fewer steps reach that
_DRAWS_A_TASK, _MOST_PARTS = 2**15, 8  # each part sends every table's counts at each step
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
        own, theirs = self.features[child], [self.features[parent] for parent in parents]
        # What the marginal lends to an empty entry could move the mean of any number in the family.
        has_numbers = any(one.means is not None for one in (own, *theirs))
        is_filled = counts.sum(axis=-1).min() >= _FILLED and (counts.all() or not has_numbers)
        if cases is None or not len(cases.weights) or is_filled:
            return Prior(self.marginals[child], 0.5)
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
        is_plain = smoother.features is None
        counts, cpds = _expectation_maximisation(sample, parents, observed, shared, is_plain, stream(seed, "em"))
        if sample.rows < table.rows:
            task = table.sum("counts", nulls.expected_counts, runner.share(cpds), stream(seed, "fill"))
            (counts,) = runner.compute([task], "Counting families")
    fitted = smoothed_tables(runner, shared, range(len(parents)), parents, counts, observed)
    return fitted, CaseCounts(tuple(np.asarray(own.sum(axis=-1)) for own in observed))


def smoothed_tables(
    runner: Runner, smoother: Task, children: Sequence[int], parents: Parents, counts: Sequence[Counts],
    observed: Sequence[Counts],
) -> list[TableCPD]:  # fmt: skip
    """In one round. The last three arguments have an entry for each of the `children`."""
    priors = _priors(runner, smoother, children, parents, runner.share(counts), runner.share(observed))
    return _maximised(parents, runner.compute(priors, "Fitting tables"), counts)


def plain_tables(parents: Parents, counts: Sequence[Counts]) -> list[TableCPD]:
    """Shrunk toward the marginal only, which is quick enough to be redone at each step of a search."""
    tables = []
    for family, own in zip(parents, counts, strict=True):
        marginal = normalised(own.reshape(-1, own.shape[-1]).sum(axis=0) + 0.5)
        tables.append(Prior(marginal, _best_strength(own, marginal)).table(family, own))
    return tables


def _priors(
    runner: Runner, smoother: Task, children: Sequence[int], parents: Parents, counts: Task, observed: Task
) -> list[Task]:
    """Each task gives the priors of some consecutive children."""
    step = min(_FAMILIES_A_TASK, -(-len(parents) // (2 * runner.threads)))
    families = list(zip(range(len(parents)), children, parents, strict=True))
    batches = (families[first : first + step] for first in range(0, len(parents), step))
    return [runner.task("table", _fit_priors, smoother, batch, counts, observed) for batch in batches]


def _fit_priors(
    smoother: Smoother, families: list[tuple[int, int, tuple[int, ...]]], counts: list[Counts], observed: list[Counts]
) -> list[Prior]:
    return [smoother.prior(child, parents, counts[place], observed[place]) for place, child, parents in families]


def _best_strength(counts: Counts, prior: Floats) -> float:
    """That under which each row, left out in turn, is likeliest."""
    held = counts >= 1
    seen, rows = counts[held], np.broadcast_to(counts.sum(axis=-1, keepdims=True), counts.shape)[held]
    strengths = _STRENGTHS[:, None]
    predicted = (seen - 1 + strengths * np.broadcast_to(prior, counts.shape)[held]) / (rows - 1 + strengths)
    scores = np.log(predicted + 1e-12) @ seen
    return float(_STRENGTHS[np.flatnonzero(scores >= scores.max() - 1e-9)[-1]]) if len(seen) else float(_STRENGTHS[1])


class _Chains(NamedTuple):
    """Some of the sample's rows, from step to step of EM. A row's draws follow from its position alone."""

    block: Block
    filled: Codes
    counts: Sequence[Ints] = ()


def _expectation_maximisation(
    sample: CodedTable, parents: Parents, observed: list[Ints], smoother: Task, is_plain: bool, seed: int
) -> tuple[list[Floats], list[TableCPD]]:
    """Expected counts, as the mean of the last quarter of the steps; and tables without zeros that go with them.

    All steps are one graph. Each draws the nulls in parts, side by side, and adds up their counts.
    """
    runner, schema, copies = sample.runner, sample.schema, -(-_EM_FEWEST_ROWS // sample.rows)
    draws = copies * sample.rows * int(sample.sizes @ [variable.nulls for variable in schema]) // schema.rows
    missing = 1 - min(own.sum() for own in observed) / schema.rows  # a step leaves about this share of the error
    enough = math.log(_EM_ERROR) / math.log(np.clip(missing, 0.01, 0.99))
    steps = int(np.clip(min(_EM_DRAWS // max(draws, 1), enough), _FEWEST_STEPS, _MOST_STEPS))
    count = int(np.clip(draws // _DRAWS_A_TASK, 1, min(runner.threads, _MOST_PARTS)))
    parts = [runner.task("em", _started, sample.blocks[0], copies, part, count) for part in range(count)]
    counts = shared = runner.share(observed)
    priors, last = [], []
    for step in range(steps):
        if step in (0, steps // 4, steps // 2) and not is_plain:
            priors = _priors(runner, smoother, range(len(parents)), parents, counts, shared)
        cpds = runner.task("em", _maximised, parents, priors, counts)
        parts = [runner.task("em", _drawn, part, cpds, stream(seed, str(step)), 1 + (step == 0)) for part in parts]
        last.append(own := [runner.task("em", attrgetter("counts"), part) for part in parts])
        counts = runner.task("em", _mean, own, copies)
    mean = runner.task("em", _mean, [*chain.from_iterable(last[-(steps // 4) :])], copies * (steps // 4))
    expected, tables = runner.compute([mean, cpds], "Accounting for nulls")
    return expected, tables


def _started(block: Block, copies: int, part: int, parts: int) -> _Chains:
    first, last = (block.rows * copies * own // parts for own in (part, part + 1))
    codes = block.codes.take(np.arange(first, last) % block.rows, axis=1)
    return _Chains(Block(first, codes), codes)


def _maximised(parents: Parents, priors: list[list[Prior]], counts: Sequence[Counts]) -> list[TableCPD]:
    if not priors:
        return plain_tables(parents, counts)
    return list(map(Prior.table, chain.from_iterable(priors), parents, counts))


def _drawn(chains: _Chains, cpds: list[TableCPD], seed: int, sweeps: int) -> _Chains:
    informed = nulls.advance(chains.block, filled := chains.filled.copy(), cpds, seed, sweeps)
    return _Chains(chains.block, filled, nulls.informed_counts(Block(0, filled), informed, cpds))


def _mean(counts: list[Sequence[Ints]], repeats: int) -> list[Floats]:
    return [own / repeats for own in add_up(counts)]
