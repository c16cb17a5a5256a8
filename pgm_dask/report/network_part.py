"""A network's part of a report: its graph, each variable's CPD, and what goes with the target."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.model import Model
from pgm_dask.core.arrays import Floats
from pgm_dask.core.logs import log_softmax
from pgm_dask.drawing.markup import svg
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.cpds import RegressionCPD
from pgm_dask.network.graph_picture import network_picture
from pgm_dask.network.inference.routed import Routed
from pgm_dask.network.network_model import NetworkModel
from pgm_dask.report.cpd_tables import cases_of, cpd_tables
from pgm_dask.report.part import Part, information
from pgm_dask.report.target_section import associations, dependences


def network_part(model: NetworkModel, target: int | None, members: Sequence[Model]) -> Part:
    network = model._network
    explained = _explained(model)
    picture = network_picture(network, model._diagnostics, target)
    shown = {"graph": svg(picture), "caption": picture.caption}
    data = {"edges": _edges(model, members), "cpds": cpd_tables(network, model._counts)}
    if target is not None:
        near = model._picture(target)
        shown |= {"neighbourhood": svg(near), "neighbourhood_caption": near.caption}
        if isinstance(model, BayesianNetwork):
            study, data["effects"] = associations(model, target)
        else:
            study = dependences(model, target)
        shown |= study
    gain = float(explained.sum())
    return Part("bayesian" if isinstance(model, BayesianNetwork) else "dependency", gain, explained, shown, data)


def _explained(model: NetworkModel) -> Floats:
    """A regression has too many cases to list, so they are sampled."""
    network, explained = model._network, []
    if isinstance(model, BayesianNetwork) and any(isinstance(cpd, RegressionCPD) for cpd in network.cpds):
        drawn, routed = model._inference.draw_states(2**12, {}, Effort()).astype(np.uint8), Routed(network)
    for variable, (cpd, rows) in enumerate(zip(network.cpds, model._counts.rows, strict=True)):
        if isinstance(cpd, RegressionCPD):
            logits = cpd.logits(routed.nodes(variable, drawn), dict(enumerate(drawn)))
            explained.append(information(np.ones(len(logits)), np.exp(log_softmax(logits))))
        else:
            explained.append(information(*cases_of(network, variable, rows)))
    return np.array(explained)


def _edges(model: NetworkModel, members: Sequence[Model]) -> list[dict[str, Any]]:
    """Strongest first."""
    nats, reversible = model._diagnostics.dependence.nats, set(model._diagnostics.reversible)
    joined = Counter(
        pair
        for member in members
        if isinstance(member, NetworkModel)
        for pair in set(map(frozenset, member._network.graph.edges))
    )
    return [
        {
            "parent": parent,
            "child": child,
            "nats": round(nats(parent, child), 5),
            "uncertain": (parent, child) in reversible,
            "members": f"{joined[frozenset((parent, child))]} of {len(members)}" if len(members) > 1 else None,
        }
        for parent, child in sorted(model._network.graph.edges, key=lambda edge: -nats(*edge))
    ]
