"""A joint probability tree's part of a report: its rules, and each leaf against the whole."""

from typing import Any

import numpy as np

from pgm_dask.core.arrays import Floats, normalised
from pgm_dask.core.words import label
from pgm_dask.jpt.joint_probability_tree import JointProbabilityTree
from pgm_dask.jpt.joint_tree import JointTree
from pgm_dask.jpt.pieces import Pieces
from pgm_dask.jpt.rules import leaf_places
from pgm_dask.jpt.tree_picture import LONGEST_RULE, Outcome, node_conditions
from pgm_dask.report.charts import Chart
from pgm_dask.report.part import Part, entropy, information

_CHARTS = 40_000  # shared among the leaves, at about 100 bytes each
_EXTREME_LEAVES = 5


def tree_part(model: JointProbabilityTree, target: int | None, charts: list[Chart]) -> Part:
    schema, tree, partition = model._schema, model._tree, model._tree.partition
    divergences = np.column_stack([_divergences(*pair) for pair in zip(tree.pieces, model._marginals, strict=True)])
    explained = tree.weights @ divergences
    rules = [[label(words, LONGEST_RULE) for _, words in place.box.values()] for place in leaf_places(schema, tree)]
    data: dict[str, Any] = {
        "nodes": {
            "conditions": node_conditions(schema, tree),
            "rows": partition.totals(tree.rows).tolist(),
            "parents": partition.parent.tolist(),
            "leaf_ranges": partition.leaf_ranges.tolist(),
        },
        "leaves": {
            "nodes": partition.leaves.tolist(),
            "rules": rules,
            "contrasts": _contrasts(model, charts, divergences),
        },
    }
    shown: dict[str, Any] = {}
    if target is not None:
        outcome = Outcome.of(schema[target], tree, target)
        values = [None if np.isnan(value) else value for value in outcome.values.tolist()]
        data["outcome"] = {"name": outcome.name, "values": values, "words": outcome.words}
        shown = _study(tree, target, outcome, rules)
    # Leaves are disjoint, so the model's entropy is the leaf's plus each variable's within it.
    return Part("tree", float(explained.sum() - entropy(tree.weights)), explained, shown, data)


def _divergences(pieces: Pieces, overall: Floats) -> Floats:
    """Kullback-Leibler, of each leaf from the whole."""
    logs = np.log(overall, out=np.zeros(len(overall)), where=overall > 0)
    batches = pieces.batches(np.arange(len(pieces.starts) - 1))
    return np.asarray(np.concatenate([-entropy(cells) - cells @ logs for _, cells in batches]).clip(0))


def _contrasts(model: JointProbabilityTree, charts: list[Chart], divergences: Floats) -> list[list[dict[str, Any]]]:
    """For each leaf, charts of the variables that set it apart most, in that order."""
    telling = np.argsort(-divergences, axis=1, kind="stable")[:, : max(_CHARTS // len(divergences), 2)]
    found = {}
    for v, (chart, pieces, overall) in enumerate(zip(charts, model._tree.pieces, model._marginals, strict=True)):
        for leaves, cells in pieces.batches(np.flatnonzero((telling == v).any(axis=1))):
            for leaf, bars in zip(leaves.tolist(), chart.contrasts(cells, overall), strict=True):
                found[leaf, v] = bars | {"variable": v, "nats": round(float(divergences[leaf, v]), 2)}
    return [[found[leaf, v] for v in variables] for leaf, variables in enumerate(telling.tolist())]


def _study(tree: JointTree, target: int, outcome: Outcome, rules: list[list[str]]) -> dict[str, Any]:
    """The leaves at both extremes of the outcome, and what each variable says of the target."""
    nodes = tree.partition.leaves
    ranked = [int(leaf) for leaf in np.argsort(-outcome.values[nodes]) if not np.isnan(outcome.values[nodes[leaf]])]
    extremes = [
        {"leaf": leaf, "rule": rules[leaf], "rows": int(tree.rows[leaf]), "outcome": outcome.words[nodes[leaf]]}
        for leaf in dict.fromkeys(ranked[:_EXTREME_LEAVES] + ranked[-_EXTREME_LEAVES:])
    ]
    own = _by_bin(tree, target).T * tree.weights  # (the target's bins, leaves)
    joints = {v: own @ _by_bin(tree, v) for v in range(len(tree.pieces)) if v != target}
    rows = [{"index": v, "nats": information(joint.sum(axis=1), normalised(joint))} for v, joint in joints.items()]
    rows.sort(key=lambda row: -row["nats"])
    return {"extremes": extremes, "associations": rows, "outcome": outcome.name, "overall": outcome.words[0]}


def _by_bin(tree: JointTree, variable: int) -> Floats:
    """(leaves, bins) probabilities."""
    batches = tree.pieces[variable].batches(np.arange(len(tree.rows)))
    return np.array([tree.binnings[variable].totals(row) for _, cells in batches for row in cells])
