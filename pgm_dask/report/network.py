"""A network's part of a report: its graph, each variable's CPD, and what goes with the target."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.errors import ApproximationWarning
from pgm_dask.display.markup import svg
from pgm_dask.display.networks import blanket, network_picture
from pgm_dask.display.words import counted, figure, label, percent
from pgm_dask.models.bayesian_network import BayesianNetwork
from pgm_dask.models.model import Model
from pgm_dask.models.networks import NetworkModel
from pgm_dask.report.charts import packed
from pgm_dask.report.part import Part, information
from pgm_dask.stats.states import condition, state_values
from pgm_dask.trees.cpds import CPD, TableCPD
from pgm_dask.trees.network import Network

_CPD_ROWS = 40_000  # shared among the variables
_MOST_CPD_ROWS = 400
_MOST_CPD_COLUMNS = 16
_MOST_CHARTS = 6
_MOST_CHART_VALUES = 16


def network_part(model: NetworkModel, target: int | None, members: Sequence[Model]) -> Part:
    network = model._network
    cases = [_cases(cpd) for cpd in network.cpds]
    explained = np.array([information(*case) for case in cases])
    states = [
        [label(value) for value in state_values(*pair)] for pair in zip(network.schema, network.binnings, strict=True)
    ]
    picture = network_picture(network, model._reversible_edges, target)
    shown = {"graph": svg(picture), "caption": picture.caption}
    data = {"edges": _edges(model, members), "cpds": [_cpd(network, v, *cases[v], states) for v in range(len(cases))]}
    if target is not None:
        near = model._picture(target)
        shown |= {"neighbourhood": svg(near), "neighbourhood_caption": near.caption}
        if isinstance(model, BayesianNetwork):
            study, data["effects"] = _associations(model, target)
        else:
            study = _dependences(network, target)
        shown |= study
    kind = "bayesian" if isinstance(model, BayesianNetwork) else "dependency"
    return Part(kind, float(explained.sum()), explained, shown, data)


def _edges(model: NetworkModel, members: Sequence[Model]) -> list[dict[str, Any]]:
    """Strongest first."""
    network = model._network
    joined = Counter(
        pair
        for member in members
        if isinstance(member, NetworkModel)
        for pair in set(map(frozenset, member._network.edges))
    )
    return [
        {
            "parent": parent,
            "child": child,
            "nats": round(float(network.dependence.information[parent, child]), 5),
            "uncertain": (parent, child) in model._reversible_edges,
            "members": f"{joined[frozenset((parent, child))]} of {len(members)}" if len(members) > 1 else None,
        }
        for parent, child in sorted(network.edges, key=lambda edge: -network.dependence.information[edge])
    ]


def _cases(cpd: CPD) -> tuple[Floats, Floats]:
    """The training rows and the distribution of each combination of parents, or of each leaf."""
    if isinstance(cpd, TableCPD):
        return cpd.rows.ravel(), cpd.probabilities.reshape(cpd.rows.size, -1)
    leaves = [node for node, _ in cpd.leaves()]
    return cpd.rows[leaves], cpd.probabilities[leaves]


def _cpd(network: Network, variable: int, rows: Floats, table: Floats, states: list[list[str]]) -> dict[str, Any]:
    """The cases with most rows and the commonest values, each in their own order."""
    cpd, schema = network.cpds[variable], network.schema
    cases = _largest(rows, min(_MOST_CPD_ROWS, max(_CPD_ROWS // len(schema), 16)))
    values = _largest(rows @ table, _MOST_CPD_COLUMNS)
    if isinstance(cpd, TableCPD):
        heads = [label(schema[parent].name) for parent in cpd.parents]
        combinations = np.transpose(np.unravel_index(cases, cpd.rows.shape)) if cpd.parents else [[]]
        given = [[label(states[p][s], 60) for p, s in zip(cpd.parents, row, strict=True)] for row in combinations]
    else:
        heads, paths = ["where"], [path for _, path in cpd.leaves()]
        words = ([condition(schema[v], s[network.binnings[v].of_cell]) for v, s in paths[c].items()] for c in cases)
        given = [[" and ".join(label(word, 80) for word in rule) or "all rows"] for rule in words]
    cut = [
        f"the {len(kept):,} commonest of {counted(total, noun)}"
        for kept, total, noun in [(cases, len(rows), "case"), (values, table.shape[1], "state")]
        if len(kept) < total
    ]
    return {
        "heads": heads,
        "given": given,
        "values": [label(states[variable][value], 60) for value in values],
        "shares": packed(table[np.ix_(cases, values)]),
        "rows": np.rint(rows[cases]).astype(int).tolist(),
        "caption": f"This shows {' and '.join(cut)}. The model's cpd method gives them all." if cut else "",
    }


def _largest(weights: Floats, most: int) -> Ints:
    return np.sort(np.argsort(-weights, kind="stable")[:most])


def _associations(model: BayesianNetwork, target: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The table, and charts of the outcome along the first few variables in it."""
    schema = model._schema
    with warnings.catch_warnings(record=True, action="always", category=ApproximationWarning) as caught:
        table = model.associations(schema[target].name)
    outcome = label(table.attrs["outcome"])
    is_share = outcome.startswith("P(")
    word = percent if is_share else figure
    related = table[table["role"] != "unrelated"]
    rows = [
        {
            "index": schema.index(name),
            "role": row["role"],
            "nats": row["mutual_information"],
            "added": row["added_information"],
            "range": f"{word(row['lowest'])} to {word(row['highest'])}" if row["by_value"] else "",
        }
        for name, row in related.iterrows()
    ]
    telling = related.sort_values("mutual_information", ascending=False, kind="stable").head(_MOST_CHARTS)
    effects = [
        _effect(row, word) | {"variable": schema.index(name), "share": is_share} for name, row in telling.iterrows()
    ]
    remarks = [str(warning.message) for warning in caught if warning.category is ApproximationWarning]
    return {"associations": rows, "outcome": outcome, "remarks": remarks}, effects


def _effect(row: pd.Series, word: Any) -> dict[str, Any]:
    values = list(row["by_value"])
    values = [values[i] for i in _largest(np.array([row["rows"][value] for value in values]), _MOST_CHART_VALUES)]
    outcomes = [row["by_value"][value] for value in values]
    return {
        "labels": [label(value, 60) for value in values],
        "outcomes": [found if isinstance(found, float) else str(found) for found in outcomes],
        "words": [
            f"{word(found)}, {counted(row['rows'][v], 'row')}" for v, found in zip(values, outcomes, strict=True)
        ],
        "of": len(row["by_value"]),
    }


def _dependences(network: Network, target: int) -> dict[str, Any]:
    """A dependency network has no joint distribution to ask, but it knows the data's mutual information."""
    nats, parents = network.dependence.information[target], network.cpds[target].parents
    children = {v for v in blanket(network, target) if target in network.cpds[v].parents}
    roles = dict.fromkeys(children, "child") | dict.fromkeys(parents, "parent")
    roles |= dict.fromkeys(children.intersection(parents), "parent and child")
    others = sorted(set(range(len(nats))) - {target}, key=lambda v: (v not in roles, -nats[v]))
    return {"associations": [{"index": v, "role": roles.get(v, "indirect"), "nats": nats[v]} for v in others]}
