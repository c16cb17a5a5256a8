"""The steps of learning a joint probability tree, in order."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, Unpack

from pgm_dask.asking.mixture import Mixture
from pgm_dask.asking.training import Training
from pgm_dask.core.seeds import stream
from pgm_dask.core.settings import flag, whole_number
from pgm_dask.jpt.joint_probability_tree import JointProbabilityTree
from pgm_dask.jpt.learning.growth import Plan
from pgm_dask.jpt.learning.impurity import BALANCED, PREDICTIVE, PUBLISHED, impurity_search
from pgm_dask.jpt.learning.leaves import among, fit, smoothing_record
from pgm_dask.jpt.learning.limits import SizeOptions, checked_weights
from pgm_dask.jpt.learning.split_bins import coded, pooled, sample_of
from pgm_dask.jpt.learning.tuning import grow_to_best_size, grow_to_limits
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import open_dataset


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
    with open_dataset(data, options) as dataset:
        named = sorted([] if targets is None else dataset.names("targets", targets))
        weighed = checked_weights(dataset, weights, named)
        limits, index = size.limits(dataset.schema, bool(named)), dataset.schema.indices
        aims = [index[name] for name in named]
        table = coded(dataset, smooth)
        sample = sample_of(table, dataset.seed)
        if (repooled := pooled(table, sample, aims or range(len(index)))) is not table:
            table, sample = repooled, sample_of(repooled, dataset.seed)
        criterion = (PREDICTIVE if aims else BALANCED) if size.are_open and smooth else PUBLISHED
        search = impurity_search(table, aims, {index[name]: weighed[name] for name in weighed}, criterion)
        plans = [Plan(stream(dataset.seed, f"tree {member}"), varied=ensemble > 1) for member in range(ensemble)]
        on_sample = limits.on_sample(sample.rows / table.rows)
        if size.are_open:
            trees, tune = grow_to_best_size(sample, search, plans, on_sample, aims)
        else:
            trees, tune = grow_to_limits(sample, search, plans, on_sample)
        smoothing = [among(ensemble, one) for one in tune()] if smooth else None
        fitted = [fit(table, tree, limits.min_leaf, smoothing) for tree in trees]
    settings = {"targets": tuple(named) or None, **asdict(size), "weights": weighed or None, "smooth": smooth}
    leaves = max(len(tree.rows) for tree in fitted)
    chosen = ({"leaves": leaves} if size.are_open else {}) | smoothing_record(table.schema, smoothing)
    notes = _notes(table, sample, leaves if size.max_leaves is None and leaves >= limits.max_leaves else None)
    training = Training(settings | {"ensemble": ensemble} | dataset.settings, chosen, notes)
    members = tuple(JointProbabilityTree(table.schema, training, tree) for tree in fitted)
    return Mixture(members, (1 / ensemble,) * ensemble, training) if ensemble > 1 else members[0]


def _notes(table: CodedTable, sample: CodedTable, cap_reached: int | None) -> tuple[str, ...]:
    notes = []
    if sample.rows < table.rows:
        notes.append(f"Splits were chosen on a sample of {sample.rows:,} rows; the leaves count all rows.")
    if cap_reached:
        notes.append(f"The tree stopped at the cap of {cap_reached:,} leaves. Set max_leaves for more.")
    return tuple(notes)
