"""What is left of a variable once a linked variable is known, row by row; `jpt.learning.residual_search` calls it."""

from typing import NamedTuple

import numpy as np

from pgm_dask.core.arrays import Codes, Floats, Ints
from pgm_dask.core.jit import scratch_kernel

_ROWS_AT_ONCE = 64  # whose part of the result stays in the cache while its columns are written


class Terms(NamedTuple):
    """Functions of one variable each, whose means given another are taken out."""

    variable: Ints
    given: Ints  # the variable itself, for a plain mean
    values: Floats  # (terms, 256) by the variable's code
    factors: Floats  # (terms, 256) on the residual, by the code of the given variable


class Fitted(NamedTuple):
    """All that turns a row into residuals. It is small, so it can travel where the residuals could not."""

    variable: Ints
    given: Ints
    tables: Floats  # (terms, 3, codes): values by the variable's code; means and scales by the given variable's


def fitted_terms(codes: Codes, sizes: Ints, groups: Codes, terms: Terms) -> tuple[Fitted, Floats]:
    """Also the share of each term's variance that is left.

    `codes` is (variables, rows), and `groups` says how finely a given variable is read.
    """
    tables, left = np.zeros((len(terms.variable), 3, sizes.max() + 1), np.float32), np.zeros(len(terms.variable))
    tables[:, 0] = terms.values[:, : tables.shape[2]]
    _fit(codes, sizes, groups, terms, np.empty((5, 256)), tables, left)
    return Fitted(terms.variable, terms.given, tables), left


def residuals(codes: Codes, sizes: Ints, fitted: Fitted) -> Floats:
    """(rows, 1 + terms): a 1, then residuals with a mean square of 1. A null leaves a residual of 0."""
    dense = np.empty((codes.shape[1], 1 + len(fitted.variable)), np.float32)
    dense[:, 0] = 1
    _fill(codes, sizes, fitted, dense)
    return dense


@scratch_kernel
def _fit(codes: Codes, sizes: Ints, groups: Codes, terms: Terms, sums: Floats, tables: Floats, left: Floats) -> None:
    count, first, second, group_count, group_first = sums[0], sums[1], sums[2], sums[3], sums[4]  # by the given code
    for term in range(len(left)):
        v, u, values, factors = terms.variable[term], terms.given[term], terms.values[term], terms.factors[term]
        own, other, null, means, scales = codes[v], codes[u], sizes[v], tables[term, 1], tables[term, 2]
        for code in range(sizes[u] + 1):
            count[code] = first[code] = second[code] = group_count[code] = group_first[code] = 0.0
        for i in range(len(own)):
            if own[i] != null:
                code, value = other[i], values[own[i]]
                count[code], first[code], second[code] = count[code] + 1, first[code] + value, second[code] + value**2
        for code in range(sizes[u]):
            group_count[groups[u, code] * (u != v)] += count[code]
            group_first[groups[u, code] * (u != v)] += first[code]
        seen = total = squares = rest = spread = 0.0
        for code in range(sizes[u]):
            group = groups[u, code] * (u != v)
            means[code] = mean = group_first[group] / max(group_count[group], 1.0)
            errors = second[code] - mean * (2 * first[code] - mean * count[code])
            seen, total, squares = seen + count[code], total + first[code], squares + second[code]
            rest, spread = rest + errors, spread + errors * factors[code] * factors[code]
        unit = np.sqrt(len(own) / spread) if spread > 1e-6 else 0.0
        left[term] = rest / (squares - total * total / seen) if unit else 0.0
        for code in range(sizes[u]):
            scales[code] = factors[code] * unit


@scratch_kernel
def _fill(codes: Codes, sizes: Ints, fitted: Fitted, dense: Floats) -> None:
    variable, given, tables = fitted
    for start in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for term in range(len(variable)):
            own, other, null = codes[variable[term]], codes[given[term]], sizes[variable[term]]
            values, means, scales = tables[term, 0], tables[term, 1], tables[term, 2]
            for i in range(np.uint64(start), np.uint64(min(start + _ROWS_AT_ONCE, len(own)))):
                dense[i, 1 + term] = (values[own[i]] - means[other[i]]) * scales[other[i]] if own[i] != null else 0
