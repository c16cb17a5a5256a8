"""What `show` prints."""

from typing import Any

from pgm_dask.cli.terminal import counted, say, table
from pgm_dask.core.variables import Labelled, Variable
from pgm_dask.models.bayesian_network import BayesianNetwork
from pgm_dask.models.dependency_network import DependencyNetwork
from pgm_dask.models.joint_probability_tree import JointProbabilityTree
from pgm_dask.models.mixture import Mixture
from pgm_dask.models.model import Model
from pgm_dask.models.networks import NetworkModel

_KINDS: dict[type, str] = {
    BayesianNetwork: "Bayesian network",
    DependencyNetwork: "dependency network",
    JointProbabilityTree: "joint probability tree",
}
_SHOWN = 50  # edges or leaves


def kind_of(model: Model) -> str:
    if isinstance(model, Mixture):
        return f"mixture of {len(model.members)} {kind_of(model.members[0])}s"
    return _KINDS[type(model)]


def headline(model: Model) -> str:
    sizes = counted(len(model.variables), "variable")
    if isinstance(model, NetworkModel):
        sizes += f" and {counted(len(model._network.edges), 'edge')}"
    elif isinstance(model, JointProbabilityTree):
        sizes += f" and {counted(len(model._tree.rows), 'leaf', 'leaves')}"
    return f"a {kind_of(model)} with {sizes}, from {counted(model._schema.rows, 'row')}"


def facts(model: Model) -> dict[str, Any]:
    found = {"model": kind_of(model), "rows": model._schema.rows, "variables": list(map(_of, model.variables.values()))}
    if isinstance(model, NetworkModel):
        edges = [{"parent": parent, "child": child} | own for parent, child, own in model.graph.edges(data=True)]
        found["edges"] = sorted(edges, key=lambda edge: -edge["mutual_information"])
    elif isinstance(model, JointProbabilityTree):
        leaves = model.leaves.sort_values("weight", ascending=False, kind="stable").reset_index()
        found["leaves"] = leaves[["leaf", "rows", "weight", "rule"]].to_dict("records")
    return found | {
        "left_out": model.left_out,
        "settings": model.settings,
        "chosen": model.chosen,
        "notes": model.notes,
    }


def show(model: Model) -> None:
    found = facts(model)
    say(f"A{headline(model)[1:]}.")
    variables = [(v["name"], v["kind"], f"{v['values'] or ''}", f"{v['nulls']:,}") for v in found["variables"]]
    _section("Variables", [("name", "kind", "values", "nulls"), *variables], "<<>>")
    if edges := found.get("edges"):
        rows = [
            (
                *(edge["parent"], "->", edge["child"], f"{edge['mutual_information']:.4f}"),
                "" if edge.get("direction_fixed", True) else "direction uncertain",
            )
            for edge in edges
        ]
        _section(f"Edges, by mutual information in nats{_cut(rows)}", rows[:_SHOWN], "<<<><")
    if leaves := found.get("leaves"):
        rows = [(str(leaf["leaf"]), f"{leaf['rows']:,}", f"{leaf['weight']:.2%}", leaf["rule"]) for leaf in leaves]
        _section(f"Leaves, by weight{_cut(rows)}", [("leaf", "rows", "weight", "rule"), *rows[:_SHOWN]], ">>><")
    _section("Left out", list(model.left_out.items()), "<<")
    _section("Settings", [(k, str(v)) for k, v in model.settings.items() if v not in (None, (), {})], "<<")
    _section("Chosen from the data", [(k, str(v)) for k, v in model.chosen.items() if not isinstance(v, dict)], "<<")
    _section("Notes", [(note,) for note in model.notes], "<")


def _of(variable: Variable) -> dict[str, Any]:
    values = variable.size if isinstance(variable, Labelled) else None
    return {"name": variable.name, "kind": variable.kind, "values": values, "nulls": int(variable.nulls)}


def _section(title: str, rows: list[Any], align: str) -> None:
    if rows:
        say()
        say(title)
        table(rows, align)


def _cut(rows: list[Any]) -> str:
    return f" (the first {_SHOWN}; --json has all)" if len(rows) > _SHOWN else ""
