"""A network's conditional distributions as tables that fit a page."""

from typing import Any

import numpy as np

from pgm_dask.columns.wording import condition, state_values
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.words import counted, label
from pgm_dask.network import cpd_frames
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.cpds import RegressionCPD, TableCPD, TreeCPD
from pgm_dask.network.network import Network
from pgm_dask.report.charts import largest, packed

_CPD_ROWS = 40_000  # shared among the variables
_MOST_CPD_ROWS = 400
_MOST_CPD_COLUMNS = 16


def cpd_tables(network: Network, counts: CaseCounts) -> list[dict[str, Any]]:
    pairs = zip(network.schema, network.binnings, strict=True)
    states = [[label(value, 60) for value in state_values(*pair)] for pair in pairs]
    return [_table(network, variable, states, rows) for variable, rows in enumerate(counts.rows)]


def cases_of(network: Network, variable: int, rows: Ints | Floats) -> tuple[Floats, Floats]:
    """The training rows and the distribution of each combination of parents, leaf, or term of a regression."""
    cpd, table = network.cpds[variable], cpd_frames.cases(network, variable)[1]
    if isinstance(cpd, TableCPD):
        return rows.ravel().astype(float), table
    in_leaves = rows[[node for node, _ in cpd.as_tree().leaves()]].astype(float)
    if isinstance(cpd, TreeCPD):
        return in_leaves, table
    in_bins = (network.binnings[p].totals(network.schema[p].counts) for p in cpd.additive)
    return np.concatenate([[rows.sum()], *in_bins, in_leaves])[: len(table)], table


def _table(network: Network, variable: int, states: list[list[str]], counted_rows: Ints | Floats) -> dict[str, Any]:
    """The cases with most rows and the commonest values, each in their own order."""
    cpd, schema = network.cpds[variable], network.schema
    rows, table = cases_of(network, variable, counted_rows)
    cases = largest(rows, min(_MOST_CPD_ROWS, max(_CPD_ROWS // len(schema), 16)))
    values = largest(rows @ table, _MOST_CPD_COLUMNS)
    if isinstance(cpd, TableCPD):
        heads = [label(schema[parent].name) for parent in cpd.parents]
        combinations = (
            np.transpose(np.unravel_index(cases, counted_rows.shape)) if cpd.parents else np.empty((1, 0), int)
        )
        given = [[states[p][s] for p, s in zip(cpd.parents, row, strict=True)] for row in combinations]
    elif isinstance(cpd, RegressionCPD):
        terms = cpd_frames.cases(network, variable)[0]
        heads, given = list(terms.names), [[label(part, 240) for part in terms[case]] for case in cases]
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
        "values": [states[variable][value] for value in values],
        "shares": packed(table[np.ix_(cases, values)]),
        "rows": np.rint(rows[cases]).astype(int).tolist(),
        "caption": f"This shows {' and '.join(cut)}. The model's cpd method gives them all." if cut else "",
    }
