"""Learns a dependency network."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from pgm_dask.core import settings
from pgm_dask.core.schema import Training
from pgm_dask.learn.columns import CommonOptions
from pgm_dask.learn.job import open_job
from pgm_dask.learn.network.column_trees import dependency_trees
from pgm_dask.learn.network.dependence import measure_dependence
from pgm_dask.learn.network.knowledge import Knowledge
from pgm_dask.learn.network.states import BinChoice, code_states, default_bins
from pgm_dask.models.dependency_network import DependencyNetwork
from pgm_dask.trees.network import Network

_SHRINKAGE = 2.0  # rows; small, since BIC leaves no tiny leaves, yet no zeros may trap a Gibbs sampler


def learn_dn(
    data: Any,
    *,
    bins: int | Mapping[str, int | Sequence[Any]] | None = None,
    smooth: bool = True,
    **options: Unpack[CommonOptions],
) -> DependencyNetwork:
    """Learns a decision tree that predicts each column from the others. The arguments are those of `learn_bn`.

    >>> dn = pgm.learn_dn(penguins)
    >>> dn.graph.has_edge("species", "island")
    True
    """
    smooth = settings.flag("smooth", smooth)
    with open_job(data, options) as job:
        choice = BinChoice.checked(job, bins)
        table = code_states(job, choice)
        dependence = measure_dependence(table)
        trees = dependency_trees(table, dependence, Knowledge.none(len(table.schema)))
    cpds = tuple(tree.as_cpd(_SHRINKAGE * smooth) for tree in trees)
    chosen = {"bins": default_bins(table.rows)} if choice.count is None else {}
    training = Training({"bins": choice.setting, "smooth": smooth} | job.settings, chosen)
    return DependencyNetwork(Network(table.schema, table.binnings, cpds, smooth, dependence), training)
