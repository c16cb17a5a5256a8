"""A network's conditional distributions as tables that fit a panel: a few columns, and a short name for each row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgm_dask.columns.binning import Binning, is_ordered
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats, Ints, normalised
from pgm_dask.core.logs import log_softmax
from pgm_dask.core.words import counted, label
from pgm_dask.network.cpds import RegressionCPD, TableCPD, TreeCPD
from pgm_dask.network.network import Network
from pgm_dask.report.charts import Chart, largest, packed
from pgm_dask.report.wording import bin_name, short_condition

_CPD_ROWS = 20_000  # shared among the variables
_MOST_ROWS, _FEWEST_ROWS = 200, 16
_MOST_COLUMNS = 8
_TERM_ROWS = 6  # of each parent in a regression


class _Cases(NamedTuple):
    heading: str
    names: list[str]
    rows: Floats
    probabilities: Floats  # (cases, bins)
    caption: str


def cpd_tables(network: Network, weights: Sequence[Floats], are_rows: bool) -> list[dict[str, Any]]:
    """`weights` rank each CPD's cases, and are laid out as in `CaseCounts`. They are shown only if they `are_rows`."""
    names = [
        [bin_name(variable, binning.of_cell == own) for own in range(binning.size)]
        for variable, binning in zip(network.schema, network.binnings, strict=True)
    ]
    most, tables = int(np.clip(_CPD_ROWS // len(names), _FEWEST_ROWS, _MOST_ROWS)), []
    for v, (cpd, own) in enumerate(zip(network.cpds, weights, strict=True)):
        if isinstance(cpd, TableCPD):
            cases = _combinations(network, cpd, own, names, most)
        elif isinstance(cpd, TreeCPD):
            cases = _rules(network, cpd, own, most)
        else:
            cases = _terms(network, cpd, own, most)
        tables.append(
            _table(network, v, cases) | {"rows": np.rint(cases.rows).astype(int).tolist() if are_rows else None}
        )
    return tables


def _table(network: Network, v: int, cases: _Cases) -> dict[str, Any]:
    variable, binning = network.schema[v], network.binnings[v]
    groups = _merged(variable, binning, _MOST_COLUMNS)
    columns = range(groups.max() + 1)
    merged = f"Its {binning.size} bins are joined into {len(columns)}." if len(columns) < binning.size else ""
    means = Chart.of(variable).means(cases.probabilities[:, binning.of_cell] * network.shares[v])
    return {
        "heading": cases.heading,
        "cases": cases.names,
        "values": [label(bin_name(variable, groups[binning.of_cell] == own), 40) for own in columns],
        "shares": packed(cases.probabilities @ np.eye(len(columns))[groups]),
        "means": means if any(means) else None,
        "caption": f"{cases.caption} {merged}".strip(),
    }


def _merged(variable: Variable, binning: Binning, most: int) -> Ints:
    """A group for each bin: runs of about equal weight, or the commonest labels and then the rest."""
    if binning.size <= most:
        return np.arange(binning.size)
    shares = binning.totals(variable.marginal(True))
    if not is_ordered(variable):
        return np.asarray(np.argsort(np.argsort(-shares, kind="stable")).clip(max=most - 1))
    numbers, runs = normalised(shares[: binning.size - variable.null_is_state]), most - variable.null_is_state
    groups = ((np.cumsum(numbers) - numbers / 2) * runs).astype(int).clip(max=runs - 1)
    return np.unique(np.append(groups, [runs] * variable.null_is_state), return_inverse=True)[1]


def _cut(kept: int, total: int, noun: str) -> str:
    return f"These are the {kept:,} commonest of {counted(total, noun)}." if kept < total else ""


def _combinations(network: Network, cpd: TableCPD, weights: Floats, names: list[list[str]], most: int) -> _Cases:
    kept = largest(weights.ravel(), most)
    bins = np.transpose(np.unravel_index(kept, weights.shape)) if cpd.parents else np.empty((1, 0), int)
    return _Cases(
        " · ".join(label(network.schema[parent].name, 40) for parent in cpd.parents),
        [" · ".join(names[p][own] for p, own in zip(cpd.parents, case, strict=True)) or "all rows" for case in bins],
        weights.ravel()[kept],
        cpd.probabilities.reshape(weights.size, -1)[kept],
        _cut(len(kept), weights.size, "case"),
    )


def _rules(network: Network, tree: TreeCPD, weights: Floats, most: int) -> _Cases:
    leaves = tree.leaves()
    kept = [leaves[leaf] for leaf in largest(weights[[node for node, _ in leaves]], most)]
    names = [
        " and ".join(short_condition(network.schema[v], bins[network.binnings[v].of_cell]) for v, bins in path.items())
        for _, path in kept
    ]
    nodes, caption = [node for node, _ in kept], _cut(len(kept), len(leaves), "rule")
    return _Cases("Where", [name or "all rows" for name in names], weights[nodes], tree.probabilities[nodes], caption)


def _terms(network: Network, cpd: RegressionCPD, weights: Floats, most: int) -> _Cases:
    """The baseline, then the baseline with one effect at a time. A parent's bins are joined by averaging."""
    baseline, leaves = cpd.tree.probabilities[:1].astype(float), [node for node, _ in cpd.tree.leaves()]
    names, rows, tables = ["baseline"], [weights[leaves].sum(keepdims=True)], [np.exp(log_softmax(baseline))]
    for parent, effect in zip(cpd.additive, cpd.effects, strict=True):
        variable, binning = network.schema[parent], network.binnings[parent]
        groups = _merged(variable, binning, _TERM_ROWS)
        members = np.eye(groups.max() + 1)[groups].T
        names += [short_condition(variable, own[binning.of_cell] > 0) for own in members]
        rows.append(members @ binning.totals(variable.marginal(False)) * (network.schema.rows - variable.nulls))
        shares = normalised(members * binning.totals(variable.marginal(True)))
        tables.append(shares @ np.exp(log_softmax(baseline + effect)))
    caption = "This is a regression: each row adds one effect to the baseline, and a real case has several at once."
    if cpd.tree.parents:
        rules = _rules(network, cpd.tree, weights, max(most - len(names), _TERM_ROWS))
        names += [f"a correction where {name}" for name in rules.names]
        rows.append(rules.rows)
        tables.append(np.exp(log_softmax(rules.probabilities.astype(float))))
        caption += " " + _cut(len(rules.names), len(leaves), "correction")
    return _Cases("Effect of", names, np.concatenate(rows), np.vstack(tables), caption.strip())
