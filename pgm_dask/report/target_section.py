"""What goes with the target in a network."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pgm_dask.core.errors import ApproximationWarning
from pgm_dask.core.words import counted, figure, label, percent
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.network_model import NetworkModel
from pgm_dask.report.charts import largest

_MOST_CHARTS = 6
_MOST_CHART_VALUES = 16


def associations(model: BayesianNetwork, target: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The table, and charts of the outcome along the first few variables in it."""
    schema = model._schema
    with warnings.catch_warnings(record=True, action="always", category=ApproximationWarning) as caught:
        table = model.associations(schema[target].name)
    outcome = label(table.attrs["outcome"])
    is_share = outcome.startswith("P(")
    word: Callable[[Any], str] = percent if is_share else figure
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
    telling = related.head(_MOST_CHARTS)
    effects = [
        _effect(row, word) | {"variable": schema.index(name), "share": is_share} for name, row in telling.iterrows()
    ]
    remarks = [str(warning.message) for warning in caught if warning.category is ApproximationWarning]
    return {"associations": rows, "outcome": outcome, "remarks": remarks}, effects


def _effect(row: pd.Series, word: Callable[[Any], str]) -> dict[str, Any]:
    values = list(row["by_value"])
    values = [values[i] for i in largest(np.array([row["rows"][value] for value in values]), _MOST_CHART_VALUES)]
    outcomes = [row["by_value"][value] for value in values]
    return {
        "labels": [label(value, 60) for value in values],
        "outcomes": [found if isinstance(found, float) else str(found) for found in outcomes],
        "words": [word(found) for found in outcomes],
        "rows": [counted(row["rows"][value], "row") for value in values],
        "of": len(row["by_value"]),
    }


def dependences(model: NetworkModel, target: int) -> dict[str, Any]:
    """A dependency network has no joint distribution to ask, but it knows the data's mutual information."""
    graph = model._network.graph
    nats = [model._diagnostics.dependence.nats(target, v) for v in range(len(graph.parents))]
    parents, children = graph.parents[target], set(graph.children[target])
    roles = dict.fromkeys(children, "child") | dict.fromkeys(parents, "parent")
    roles |= dict.fromkeys(children.intersection(parents), "parent and child")
    others = sorted(set(range(len(nats))) - {target}, key=lambda v: (v not in roles, -nats[v]))
    return {"associations": [{"index": v, "role": roles.get(v, "indirect"), "nats": nats[v]} for v in others]}
