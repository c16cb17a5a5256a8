"""Learns a Bayesian network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

from pgm_dask.asking.mixture import Mixture
from pgm_dask.asking.training import Training
from pgm_dask.columns.variables import Gridded
from pgm_dask.core import settings
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import Dataset, open_dataset
from pgm_dask.learning.fit_record import with_fit_record
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.diagnostics import Dependence, Diagnostics
from pgm_dask.network.fitting import Fitted, Learner
from pgm_dask.network.graph import Graph
from pgm_dask.network.knowledge import NamedKnowledge
from pgm_dask.network.network import Network
from pgm_dask.network.structure.bin_choice import BinChoice, default_bins
from pgm_dask.network.structure.cycles import TOO_LARGE
from pgm_dask.network.structure.discretisation import discretise
from pgm_dask.network.structure.equivalence import reversible_edges


def learn_bn(
    data: Any,
    *,
    k: int = 5,
    refine: bool = True,
    cpd: Literal["table", "tree", "regression"] = "table",
    bins: int | Mapping[str, int | Sequence[Any]] | None = None,
    max_parents: int | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    tiers: Iterable[Iterable[str]] = (),
    smooth: bool = True,
    ensemble: int = 1,
    **options: Unpack[CommonOptions],
) -> BayesianNetwork | Mixture:
    """Learns a Bayesian network by MidBN.

    Args:
        data: A path or URL or a list of them, a Dask or pandas dataframe, or an Arrow table.
        k: The most edges that one cycle of the dependency network loses.
        refine: Go on from that graph by BIC, which brings it much closer to the truth.
        cpd: "table" gives a graph to read, exact answers and exports. "regression" agrees most closely with the rows,
            and samples large questions. "tree" gives the best density on many yes/no columns.
        bins: For numbers: a count of bins, or by column a count or a list of edges. A bin includes its lower edge.
        max_parents: The most parents of any variable.
        required: (parent, child) edges that the graph must have.
        forbidden: (parent, child) edges that it must not have.
        tiers: Lists of names; no edge points to an earlier list.
        smooth: False gives plain maximum likelihood.
        ensemble: More than 1 gives a Mixture of that many networks.
        options: columns, exclude, kinds, missing_as_state, sample_weight, client, storage_options, seed, progress.

    >>> bn = pgm.learn_bn(penguins, tiers=[["species", "sex"], ["body_mass_g"]], bins={"body_mass_g": [3500, 4500]})
    >>> bn.graph.has_edge("body_mass_g", "species")
    False
    """
    settings.one_of("cpd", cpd, ("table", "tree", "regression"))
    k, ensemble = settings.whole_number("k", k, 1), settings.whole_number("ensemble", ensemble, 1)
    refine, smooth = settings.flag("refine", refine), settings.flag("smooth", smooth)
    with open_dataset(data, options) as dataset:
        named = NamedKnowledge.checked(dataset, required, forbidden, tiers, max_parents)
        choice = BinChoice.checked(dataset, bins)
        discretised = discretise(dataset, choice, smooth)
        learner = Learner(discretised, named.numbered(dataset.schema), cpd, k, refine, smooth, dataset.seed)
        given = {"k": k, "refine": refine, "cpd": cpd, "bins": choice.setting, "smooth": smooth, "ensemble": ensemble}
        return learned(dataset, learner, choice, given | vars(named))


def learned(dataset: Dataset, learner: Learner, choice: BinChoice, given: dict[str, Any]) -> BayesianNetwork | Mixture:
    """The learner's model, with its records. `given` are the settings."""
    members = learner.members(ensemble := given.get("ensemble", 1))
    numbers = [
        b.size - v.null_is_state
        for v, b in zip(dataset.schema, members[0].table.binnings, strict=True)
        if isinstance(v, Gridded)
    ]
    chosen = {"bins": max(numbers, default=default_bins(dataset.schema.rows))} if choice.count is None else {}
    training = Training(given | dataset.settings, members[0].chosen | chosen)
    networks = tuple(_assemble(learner, fitted, training) for fitted in members)
    model = networks[0] if ensemble == 1 else Mixture(networks, (1 / ensemble,) * ensemble, training)
    own = [fitted.table.binnings for fitted in members]
    return with_fit_record(model, learner.bins.cells, dataset.seed, own, learner.partners)


def _assemble(learner: Learner, fitted: Fitted, training: Training) -> BayesianNetwork:
    schema, structure = fitted.table.schema, learner.structure
    graph = Graph.of(cpd.parents for cpd in fitted.cpds)
    parents = list(graph.parents)
    deleted = structure.deleted(parents) if training.settings.get("ensemble") == 1 else ()
    shed = sorted({repr(schema[edge.child].name) for edge in deleted if edge.reason == TOO_LARGE})
    if shed and not learner.refine and learner.cpd == "table":
        note = f"These families were too large for a table and shed their weakest parents: {', '.join(shed)}."
        training = replace(training, notes=(note,))
    network = Network(schema, fitted.table.binnings, graph, tuple(fitted.cpds), learner.smooth)
    dependence = Dependence.of(*structure.dependence, graph.edges + [(edge.parent, edge.child) for edge in deleted])
    diagnostics = Diagnostics(dependence, deleted, reversible_edges(parents, learner.knowledge))
    return BayesianNetwork(network, training, fitted.counts, diagnostics)
