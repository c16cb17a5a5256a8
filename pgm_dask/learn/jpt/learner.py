"""The steps of learning a joint probability tree, in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Unpack

import numpy as np

from pgm_dask.core.draws import stream
from pgm_dask.core.errors import SettingsError
from pgm_dask.core.schema import Training
from pgm_dask.core.settings import flag, whole_number
from pgm_dask.engine.table import Table
from pgm_dask.learn.columns import CommonOptions
from pgm_dask.learn.job import Job, open_job
from pgm_dask.learn.jpt.fitting import fit
from pgm_dask.learn.jpt.growth import GrownTree, Plan, Search, grow
from pgm_dask.learn.jpt.impurity import impurity_search
from pgm_dask.learn.jpt.leaves import Smoothing
from pgm_dask.learn.jpt.limits import Limits, SizeOptions, is_real
from pgm_dask.learn.jpt.tuning import HELD_OUT, Trials, trial_plans
from pgm_dask.models.joint_probability_tree import JointProbabilityTree
from pgm_dask.models.mixture import Mixture
from pgm_dask.stats.binning import MAX_LEVELS, levels

# Splits are searched on this many values, within these numbers of rows. Leaves are fitted on all rows.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**25, 2**14, 2**20
# Cutting a variable's own range adds nothing to the likelihood, so a tree sized by likelihood discounts that gain.
_OWN_WEIGHT = 0.2
_LARGE_LEAF = 500  # rows; with so many, the choice of splits hardly flatters the rows that it was made on


def learn_jpt(
    data: Any,
    targets: Iterable[str] | None = None,
    min_leaf: int | float | None = None,
    max_leaves: int | None = None,
    max_depth: int | None = None,
    min_gain: float | None = None,
    weights: Mapping[str, float] | None = None,
    smooth: bool = True,
    ensemble: int = 1,
    **options: Unpack[CommonOptions],
) -> JointProbabilityTree | Mixture:
    """Learns a joint probability tree: boxes of rows, inside which the columns are independent.

    Args:
        data: a path, URL or list of them, a Dask or pandas dataframe, or an Arrow table.
        targets: the columns that splits should serve. The leaves still model all columns.
        min_leaf: the fewest rows in a leaf; an int counts rows, a float is a share of them.
        max_leaves: the most leaves; the best splits are made first.
        max_depth: the most splits above a leaf.
        min_gain: the least gain that a split must bring. If all four of these sizes are None, the tree's size is
            chosen on held-out rows.
        weights: how much each column counts in the impurity; 1 for those not named.
        smooth: if false, the leaves hold plain frequencies, and an unseen row may have probability zero.
        ensemble: above 1, a `Mixture` of that many varied trees.
        **options: columns, exclude, kinds, missing_as_state, client, storage_options, seed and progress.

    >>> tree = pgm.learn_jpt(penguins)
    >>> tree.posterior("species", given={"flipper_length_mm": 225}).mode()
    'Gentoo'
    """
    size = SizeOptions.checked(min_leaf, max_leaves, max_depth, min_gain)
    smooth, ensemble = flag("smooth", smooth), whole_number("ensemble", ensemble, 1)
    with open_job(data, options) as job:
        named = sorted([] if targets is None else job.names("targets", targets))
        weighed = _checked_weights(job, {} if weights is None else weights, named)
        limits, index = size.limits(job.schema), job.schema.indices
        table, sample = coded(job)
        aims = [index[name] for name in named]
        own_weight = _OWN_WEIGHT if size.are_open else 1.0
        search = impurity_search(table, aims, {index[name]: weighed[name] for name in weighed}, own_weight)
        trees, smoothing = _grow_and_tune(job.seed, table, sample, search, aims, size, limits, smooth, ensemble)
        fitted = [fit(table, tree, limits.min_leaf, smoothing) for tree in trees]
    settings = {"targets": tuple(named) or None, **asdict(size), "weights": weighed or None, "smooth": smooth}
    leaves = max(len(tree.rows) for tree in fitted)
    chosen = ({"leaves": leaves} if size.are_open else {}) | smoothing_record(table, smoothing)
    notes = _notes(table, sample, size.max_leaves is None and leaves >= limits.max_leaves, limits)
    training = Training(settings | {"ensemble": ensemble} | job.settings, chosen, notes)
    members = tuple(JointProbabilityTree(table.schema, training, tree) for tree in fitted)
    return Mixture(members, (1 / ensemble,) * ensemble, training) if ensemble > 1 else members[0]


def coded(job: Job) -> tuple[Table, Table]:
    """The whole table, and the sample of it that splits are searched on."""
    table = job.code([levels(variable, MAX_LEVELS) for variable in job.schema], keep_cells=True)
    rows = int(np.clip(_SAMPLED_VALUES // len(job.schema), _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS))
    return table, table.sample(rows, stream(job.seed, "splits"))


def smoothing_record(table: Table, smoothing: Sequence[Smoothing | None]) -> dict[str, Any]:
    record = {variable.name: one._asdict() for variable, one in zip(table.schema, smoothing, strict=True) if one}
    return {"smoothing": record} if record else {}


def _grow_and_tune(
    seed: int,
    table: Table,
    sample: Table,
    search: Search,
    targets: list[int],
    size: SizeOptions,
    limits: Limits,
    smooth: bool,
    members: int,
) -> tuple[list[GrownTree], Sequence[Smoothing | None]]:
    limits, variables = limits.on_sample(sample.rows / table.rows), range(len(table.schema))
    plans = [Plan(stream(seed, f"tree {member}"), varied=members > 1) for member in range(members)]
    folds = trial_plans(stream(seed, "tree 0"), sample.rows)
    trial_limits = replace(limits, min_leaf=max(round(limits.min_leaf * (1 - HELD_OUT)), min(limits.min_leaf, 3)))
    if size.are_open:
        trials = Trials(sample, grow(sample, search, folds, trial_limits))
        leaves = trials.size(targets or variables, with_weights=not targets or len(targets) == len(variables))
        more = min(int(leaves / (1 - HELD_OUT)) if leaves > 16 else leaves, limits.max_leaves)
        trees = grow(sample, search, plans, replace(limits, max_leaves=more))
    else:
        trees = grow(sample, search, plans, limits)
        leaves = len(trees[0].partition.leaves)
        if smooth and sample.rows >= _LARGE_LEAF * leaves:
            trials = Trials(sample, [replace(trees[0], plan=folds[0])])
        elif smooth:
            trials = Trials(sample, grow(sample, search, folds, trial_limits))
    if not smooth:
        return trees, [None] * len(variables)
    return trees, [smoothing.among(members) for smoothing in trials.smoothing(leaves)]


def _checked_weights(job: Job, weights: Any, targets: list[str]) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise SettingsError(f"weights must map column names to numbers, not be {weights!r}.")
    for name in job.names("weights", weights):
        if not (is_real(weights[name]) and weights[name] >= 0):
            raise SettingsError(f"weights[{name!r}] must be a number, at least 0, not {weights[name]!r}.")
        if targets and name not in targets and weights[name]:
            raise SettingsError(
                f"weights names {name!r}, but only the targets count in the impurity. Make it a target."
            )
    if weights and not any(weights.get(name, 1) for name in targets or job.plans):
        raise SettingsError("weights are all 0, so no split could gain. Give some column a weight above 0.")
    return {name: float(weights[name]) for name in sorted(weights)}


def _notes(table: Table, sample: Table, is_capped: bool, limits: Limits) -> tuple[str, ...]:
    notes = {
        f"Splits were chosen on a sample of {sample.rows:,} rows; the leaves count all rows.": sample.rows < table.rows,
        f"The tree stopped at the cap of {limits.max_leaves:,} leaves. Set max_leaves for more.": is_capped,
    }
    return tuple(note for note, applies in notes.items() if applies)
