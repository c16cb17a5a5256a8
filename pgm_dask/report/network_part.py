"""A network's part of a report: its graph, each variable's CPD, and what goes with the target."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.model import Model
from pgm_dask.core.arrays import Floats
from pgm_dask.core.errors import ApproximationWarning
from pgm_dask.core.logs import log_softmax
from pgm_dask.drawing.markup import svg
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.cpds import RegressionCPD
from pgm_dask.network.graph_picture import network_picture
from pgm_dask.network.inference.routed import Routed
from pgm_dask.network.network_model import NetworkModel
from pgm_dask.report.cpd_tables import cases_of, cpd_tables
from pgm_dask.report.part import Part, information


def network_part(model: NetworkModel, target: int | None, members: Sequence[Model]) -> Part:
    network = model._network
    explained = _explained(model)
    picture = network_picture(network, model._diagnostics, target)
    shown: dict[str, Any] = {"graph": svg(picture), "caption": picture.caption}
    data = {"edges": _edges(model, members), "cpds": cpd_tables(network, model._counts)}
    if target is not None and len(members) == 1:
        near = model._picture(target)
        shown |= {"neighbourhood": svg(near), "neighbourhood_caption": near.caption, "counted": model._schema.rows > 0}
        shown["associations"] = _associations(model, target)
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


def _associations(model: NetworkModel, target: int) -> list[dict[str, Any]]:
    """Its neighbours first. A dependency network has no joint distribution to ask what each of them adds."""
    schema, graph = model._schema, model._network.graph
    nats = [model._diagnostics.dependence.nats(target, v) for v in range(len(schema))]
    if isinstance(model, BayesianNetwork):
        with warnings.catch_warnings(action="ignore", category=ApproximationWarning):  # the section says so itself
            table = model.associations(schema[target].name)
        rows = zip(map(schema.index, table.index), table["role"], table["added_information"], strict=True)
        return [{"index": v, "role": role, "nats": nats[v], "added": added} for v, role, added in rows]
    parents, children = graph.parents[target], set(graph.children[target])
    roles = dict.fromkeys(children, "child") | dict.fromkeys(parents, "parent")
    roles |= dict.fromkeys(children.intersection(parents), "parent and child")
    others = sorted(set(range(len(nats))) - {target}, key=lambda v: (v not in roles, -nats[v]))
    return [{"index": v, "role": roles.get(v, "indirect"), "nats": nats[v]} for v in others]
