"""Learns a Bayesian network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from pgm_dask.asking.mixture import Mixture
from pgm_dask.asking.training import Training
from pgm_dask.core import settings
from pgm_dask.core.seeds import stream
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import open_dataset
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.cpds import CPD
from pgm_dask.network.diagnostics import Dependence, Diagnostics
from pgm_dask.network.graph import Graph, parents_first
from pgm_dask.network.network import Network
from pgm_dask.network.parameters import nulls, tree_fit
from pgm_dask.network.parameters.table_fit import TOO_LARGE, fit_tables
from pgm_dask.network.structure.column_trees import ordered_variables
from pgm_dask.network.structure.discretisation import BinChoice, code_states, default_bins
from pgm_dask.network.structure.equivalence import reversible_edges
from pgm_dask.network.structure.knowledge import Knowledge, NamedKnowledge, refuse_large_tables
from pgm_dask.network.structure.midbn import Structure
from pgm_dask.network.structure.reductions import count_cases


def learn_bn(
    data: Any,
    *,
    k: int = 5,
    refine: bool = True,
    cpd: Literal["table", "tree"] = "table",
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
        cpd: "tree" keeps a tree for each variable, which affords many parents: a better density, a denser graph.
        bins: For numbers: a count of bins, or by column a count or a list of edges. A bin includes its lower edge.
        max_parents: The most parents of any variable.
        required: (parent, child) edges that the graph must have.
        forbidden: (parent, child) edges that it must not have.
        tiers: Lists of names; no edge points to an earlier list.
        smooth: False gives plain maximum likelihood.
        ensemble: More than 1 gives a Mixture of that many networks.
        options: columns, exclude, kinds, missing_as_state, client, storage_options, seed, progress.

    >>> bn = pgm.learn_bn(penguins, tiers=[["species", "sex"], ["body_mass_g"]], bins={"body_mass_g": [3500, 4500]})
    >>> bn.graph.has_edge("body_mass_g", "species")
    False
    """
    settings.one_of("cpd", cpd, ("table", "tree"))
    k, ensemble = settings.whole_number("k", k, 1), settings.whole_number("ensemble", ensemble, 1)
    refine, smooth = settings.flag("refine", refine), settings.flag("smooth", smooth)
    with open_dataset(data, options) as dataset:
        named = NamedKnowledge.checked(dataset, required, forbidden, tiers, max_parents)
        choice = BinChoice.checked(dataset, bins)
        table = code_states(dataset, choice, smooth)
        knowledge = named.numbered(table.schema)
        if cpd == "table":
            refuse_large_tables(knowledge, table.schema, table.sizes)
            structure = Structure(table, knowledge, k, refine, dataset.seed)
            members, chosen = _with_tables(structure, smooth, ensemble)
        else:  # the graph of tables only suggests an order, so it needs no required families and few perturbations
            loose = replace(knowledge, required=[()] * len(table.schema))
            structure = Structure(table, loose, k, refine, dataset.seed, perturbations=1)
            members, chosen = _with_trees(structure, knowledge, smooth, ensemble)
        given = {"k": k, "refine": refine, "cpd": cpd, "bins": choice.setting, "smooth": smooth, "ensemble": ensemble}
        chosen |= {"bins": default_bins(table.rows)} if choice.count is None else {}
        training = Training(given | vars(named) | dataset.settings, chosen)
        networks = tuple(_assemble(structure, knowledge, cpds, smooth, training) for cpds in members)
    return networks[0] if ensemble == 1 else Mixture(networks, (1 / ensemble,) * ensemble, training)


def _with_tables(structure: Structure, smooth: bool, ensemble: int) -> tuple[Sequence[Sequence[CPD]], dict[str, Any]]:
    graphs = [structure.parents] if ensemble == 1 else structure.resampled(ensemble)
    return [fit_tables(structure.table, structure.sample, graph, smooth, structure.seed) for graph in graphs], {}


def _with_trees(
    structure: Structure, knowledge: Knowledge, smooth: bool, ensemble: int
) -> tuple[Sequence[Sequence[CPD]], dict[str, Any]]:
    table, sample, seed = structure.table, structure.sample, structure.seed
    if table.has_nulls:  # a tree needs whole rows, so the network of tables draws what is missing
        filler = table.runner.share(fit_tables(table, sample, structure.parents, True, seed))
        table = table.map("fill", nulls.completed, filler, stream(seed, "fill"), label="Drawing nulls")
        sample = table.sample(sample.rows, stream(seed, "sample"))
    rng = np.random.default_rng(stream(seed, "orders"))
    preferred = (
        [parents_first(structure.parents)]
        if ensemble == 1
        else [rng.permutation(len(table.sizes)).tolist() for _ in range(ensemble)]
    )
    orders = [tree_fit.positions(order, knowledge) for order in preferred]
    maker = tree_fit.TreeMaker(table.sizes, ordered_variables(table), structure.dependence.information, knowledge)
    cost, strength = tree_fit.tune(sample, maker, orders, stream(seed, "hold-out"))
    chosen = {"parameter_cost": cost, "shrinkage": strength * smooth}
    return tree_fit.grow_members(table, maker, orders, cost, strength * smooth), chosen


def _assemble(
    structure: Structure, knowledge: Knowledge, cpds: Sequence[CPD], smooth: bool, training: Training
) -> BayesianNetwork:
    schema = structure.table.schema
    graph = Graph.of(sorted((*cpd.parents, *required)) for cpd, required in zip(cpds, knowledge.required, strict=True))
    parents = list(graph.parents)
    deleted = structure.deleted(parents) if training.settings["ensemble"] == 1 else ()
    shed = sorted({repr(schema[edge.child].name) for edge in deleted if edge.reason == TOO_LARGE})
    if shed and not structure.refine and training.settings["cpd"] == "table":
        note = f"These families were too large for a table and shed their weakest parents: {', '.join(shed)}."
        training = replace(training, notes=(note,))
    network = Network(schema, structure.table.binnings, graph, tuple(cpds), smooth)
    dependence = Dependence.of(*structure.dependence, graph.edges + [(edge.parent, edge.child) for edge in deleted])
    diagnostics = Diagnostics(dependence, deleted, reversible_edges(parents, knowledge))
    return BayesianNetwork(network, training, count_cases(structure.table, cpds), diagnostics)
