"""Alerts on a run's input: its columns and its size, and the rows that are new, each against the published model.

Real tables vary from night to night. So a new batch is allowed twice the distance from the model that older batches of
its size have, beyond sampling noise and a fixed margin. benchmarks/alerts.py counts false alerts and missed faults.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pgm_dask.asking.answered_tables import measure_of
from pgm_dask.asking.predictor import Predictor
from pgm_dask.columns.axis import Axis, family, python_values
from pgm_dask.columns.variables import Variable
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.words import counted, figure, label, percent
from pgm_dask.pipeline.changes import QUANTILES, label_counts, null_counts, own_cdf, own_quantiles
from pgm_dask.pipeline.clocks import counts_on, has_leapt, tells_time
from pgm_dask.pipeline.held_out_rows import Split
from pgm_dask.pipeline.store import Run

Alert = dict[str, Any]  # `kind`, `column` (None for the whole table) and `message`

# Differences in probability that never draw an alert. A change of unit or spelling moves most of a column's rows.
_MARGINS = {"values": 0.1, "nulls": 0.1, "unseen_labels": 0.05, "far_values": 0.01, "likelihood": 0.1}
_GROSS = 0.8  # a difference that no history excuses, so that old faults cannot hide a column that is all wrong
_SHARP_FALL = 0.3  # of the rows: less than a loss of half, more than a month's two or three days fewer
_UNLIKELY = 0.05  # a row is, if it scores below all but this share of the published model's held-out rows
_CLOCK_DISTANCE = 0.4  # of most batches from the whole; a column with one value a batch has 0.5 or more
_MOST_LABELS = 50  # that are compared one by one; the rarer ones count together
# Of older rows: enough to show a spread, two months of nights at most, and each with rows enough to give a share.
_FEWEST_BATCHES, _MOST_BATCHES, _FEWEST_BATCH_ROWS = 4, 60, 50


class Findings(NamedTuple):
    alerts: list[Alert]
    baseline: dict[str, Any] | None  # for the next run: the new model's `limit` of unlikely rows, on which `columns`


def examine(
    model: Predictor, published: Predictor | None, run: Run | None, schema: pa.Schema, split: Split, filters: list[Any]
) -> Findings:
    """The alerts on a run's input; none on a first run.

    Args:
        model: The new one, for the next run's baseline.
        published: The model of `run`, the published run.
        schema: The input's, with the columns that are not modelled.
        split: Its samples of new and of older rows.
        filters: The input's. A column whose filter has changed is expected to move.
    """
    alerts: list[Alert] = []
    clocks = {name for name, variable in model.variables.items() if tells_time(variable)}
    if published and run:
        window = {one[0] for one in filters if [str(part) for part in one] not in _filters_of(run)}
        comparison = _Comparison(published, split, _usable(published, schema, split), window)
        alerts += _on_columns(published, schema)
        alerts += _on_size(run.record["input_rows"], split)
        alerts += comparison.on_values()
        alerts += comparison.on_likelihood(run.record.get("baseline"))
        clocks |= comparison.clocks
    return Findings(alerts, _baseline(model, split.held_out, [name for name in model.variables if name not in clocks]))


def _on_columns(published: Predictor, schema: pa.Schema) -> Iterator[Alert]:
    for name, variable in published.variables.items():
        if name not in schema.names:
            yield _alert("lost_column", name, "is no longer in the input")
        elif pa.types.is_null(stored := schema.field(name).type):
            yield _alert("emptied_column", name, "has no values")
        elif family(stored) != family(variable.dtype):
            yield _alert("changed_kind", name, f"holds {family(stored) or stored}, and held {family(variable.dtype)}")


def _on_size(before: int, split: Split) -> Iterator[Alert]:
    if (now := split.record["input_rows"]) < (1 - _SHARP_FALL) * before - 2 * math.sqrt(before):
        yield _alert("fewer_rows", None, f"The input has {counted(now, 'row')}, and had {before:,}")
    if split.repeated:
        yield _alert(
            "repeated_rows", None, f"{percent(split.repeated)} of the new rows are copies, as if rows were loaded twice"
        )


class _Shares(NamedTuple):
    """How the rows of the new batch, and of each older one, fall into some bins."""

    counts: Ints  # (batches, bins), the new batch last
    expected: Floats  # (bins,), by the published model
    training_rows: float  # that the expected shares rest on

    @property
    def new(self) -> Floats:
        return np.asarray(self.counts[-1] / max(self.counts[-1].sum(), 1))

    def distances(self, ordered: bool) -> Floats:
        """Of each batch, in probability: Kolmogorov-Smirnov's, or total variation less what chance gives on average."""
        rows = np.maximum(self.counts.sum(axis=1), 1)
        gaps = self.counts / rows[:, None] - self.expected
        chance = np.sqrt(self.expected * (1 - self.expected)).sum() * np.sqrt(1 / rows + 1 / self.training_rows)
        found = np.abs(gaps.cumsum(axis=1)).max(axis=1) if ordered else np.abs(gaps).sum(axis=1) / 2 - 0.4 * chance
        return np.where(self.counts.any(axis=1), found, 0)

    def rises(self) -> Floats:
        """Of each batch: by how much the first bin's share is above the expected."""
        return np.asarray(self.counts[:, 0] / np.maximum(self.counts.sum(axis=1), 1) - self.expected[0])

    def stands_out(self, kind: str, distances: Floats) -> bool:
        """Chance passes 2 / sqrt(rows) less than once in a thousand, by the Dvoretzky-Kiefer-Wolfowitz bound.

        One share has a closer bound: four standard errors, and three rows more for a share near 0.
        """
        rows = np.maximum(self.counts.sum(axis=1), 1)
        older = np.maximum(distances - (kind == "values") / np.sqrt(rows), 0)[:-1]
        usual = np.quantile(older, 0.9) if len(older) else 0  # not the largest, which may be an earlier fault
        scale = math.sqrt(1 / rows[-1] + 1 / self.training_rows)
        noise = 2 * scale if kind == "values" else 4 * math.sqrt(self.expected.prod()) * scale + 3 / rows[-1]
        return bool(distances[-1] > min(_MARGINS[kind] + 2 * usual, _GROSS) + noise)


@dataclass
class _Comparison:
    """The new rows against the published model. `clocks` grows: the columns that move with time, and are excused."""

    published: Predictor
    split: Split
    columns: list[str]
    clocks: set[str]

    def __post_init__(self) -> None:
        old, new = self.split.old_rows, self.split.new_rows
        batches = round(self.split.record["input_rows"] / max(self.split.record["new_rows"], 1)) - 1
        self.older = min(max(batches, _FEWEST_BATCHES), _MOST_BATCHES, len(old) // _FEWEST_BATCH_ROWS)
        old = old if self.older else old[:0]
        self.rows = pd.concat([old, new], ignore_index=True)
        self.batch = np.append(np.arange(len(old)) * self.older // max(len(old), 1), np.full(len(new), self.older))

    def on_values(self) -> Iterator[Alert]:
        for name in self.columns if len(self.split.new_rows) else ():
            variable, values = self.published.variables[name], pa.chunked_array(self.rows[name]).combine_chunks()
            is_null, before = np.asarray(values.is_null(nan_is_null=True)), null_counts(variable)
            nulls = self._shares(1 - is_null, [before["null"], before["observed"]])
            if nulls.new[0] == 1 and nulls.expected[0] ** nulls.counts[-1].sum() < 1e-6 and nulls.counts[:-1, 1].all():
                yield _alert("emptied_column", name, "has no values in the new rows")
            elif nulls.stands_out("nulls", np.abs(nulls.rises())):
                yield _alert("nulls", name, f"is null in {_against(nulls)}")
            if tells_time(variable, values.filter((self.batch == self.older) & ~is_null)):
                self.clocks.add(name)
            if nulls.new[0] < 1 and variable.kind != "categorical":
                yield from self._on_numbers(variable, values, is_null)
            elif nulls.new[0] < 1 and name not in self.clocks:
                yield from self._on_labels(variable, values, is_null)

    def on_likelihood(self, baseline: dict[str, Any] | None) -> Iterator[Alert]:
        """It finds values that are each usual, but no longer go together.

        If the published run's baseline is on other columns, the older rows that it held out give another.
        """
        columns, held_out = [name for name in self.columns if name not in self.clocks], self.split.unseen_by_both
        if not baseline or not set(baseline["columns"]) <= set(columns):
            older = pd.DataFrame() if held_out is None else held_out.drop(self.split.new_rows.index, errors="ignore")
            baseline = _baseline(self.published, older, columns)
        if not baseline or not len(self.split.new_rows):
            return
        likely = _scores(self.published, self.rows[baseline["columns"]]) >= baseline["limit"]
        shares = self._shares(likely.astype(int), np.array([_UNLIKELY, 1 - _UNLIKELY]) * baseline["rows"])
        if shares.stands_out("likelihood", shares.rises()):
            yield _alert("likelihood", None, f"The published model finds unlikely {_against(shares)}")

    def _on_labels(self, variable: Variable, values: pa.Array, is_null: Any) -> Iterator[Alert]:
        known = pd.Series(label_counts(variable)).sort_values(ascending=False, kind="stable")
        known = known[known > 0]
        encoded = values.dictionary_encode()
        labels, codes = encoded.dictionary.to_pylist(), encoded.indices.fill_null(0).to_numpy()
        ranks = np.where(is_null, -2, known.index.get_indexer(labels)[codes])  # -1 for an unseen label
        once = min((known <= 1).sum(), known.sum())  # Good and Turing: as many rows will bring a label that is new
        unseen = self._shares(np.where(is_null, -1, ranks >= 0), [once, known.sum() - once])
        counts = np.bincount(np.minimum(np.arange(len(known)), _MOST_LABELS), known)
        shares = self._shares(np.minimum(ranks, _MOST_LABELS), counts)
        if self._is_clock(variable, shares.distances(False)):
            return
        if unseen.stands_out("unseen_labels", unseen.rises()):
            commonest = labels[np.bincount(codes[(ranks == -1) & (self.batch == self.older)]).argmax()]
            yield _alert(
                "unseen_labels",
                variable.name,
                f"has unseen labels, such as {label(commonest, 40)!r}, in {_against(unseen)}",
            )
        elif shares.stands_out("values", shares.distances(False)):
            rank = int(np.abs(shares.new - shares.expected).argmax())
            which = repr(label(known.index[rank], 40)) if rank < _MOST_LABELS else "a rare label"
            yield _alert("values", variable.name, f"is {which} in {_against(shares, rank)}")

    def _on_numbers(self, variable: Variable, values: pa.Array, is_null: Any) -> Iterator[Alert]:
        name, axis = variable.name, Axis(values.type)
        points = sorted(set(own_quantiles(variable, [*QUANTILES, 0.999])))
        edges = np.array([axis.position(point) for point in points])
        positions = np.where(is_null, np.nan, axis.positions(values))
        masses = np.maximum(np.diff([0, *own_cdf(variable, points), 1]), 0) * null_counts(variable)["observed"]
        shares = self._shares(np.where(is_null, -1, np.searchsorted(edges, positions)), masses)
        distances, new = shares.distances(True), positions[(self.batch == self.older) & ~is_null]
        if counts_on(variable, axis, new):
            self.clocks.add(name)
        if self._is_clock(variable, distances):
            if has_leapt(variable, axis, new):
                middle = python_values(axis.values(np.median(new, keepdims=True)))[0]
                yield _alert("values", name, f"has leapt to {figure(middle)}, and had reached {figure(points[-1])}")
        elif shares.stands_out("values", distances):
            at = int(np.abs((shares.new - shares.expected).cumsum()[:-1]).argmax())
            found, expected = shares.new[: at + 1].sum(), shares.expected[: at + 1].sum()
            bound = f"is at most {figure(points[at])} in {percent(found)} of the new rows"
            yield _alert("values", name, f"{bound}, against {percent(expected)} before")
        else:
            yield from self._on_far_values(variable, axis, positions)

    def _on_far_values(self, variable: Variable, axis: Axis, positions: Floats) -> Iterator[Alert]:
        """Sentinels such as -999, on too few rows to move the distribution: values a whole range beyond its ends."""
        low, high = map(axis.position, own_quantiles(variable, [0.001, 0.999]))
        is_far = (positions < 2 * low - high) | (positions > 2 * high - low)
        at_most = np.array([0.002, 0.998]) * null_counts(variable)["observed"]
        far = self._shares(np.where(np.isnan(positions), -1, ~is_far), at_most)
        if low < high and far.stands_out("far_values", far.rises()):
            example = python_values(axis.values(positions[is_far][-1:]))[0]
            share = f"{percent(far.new[0])} of the new rows"
            yield _alert("values", variable.name, f"lies far outside its range in {share}, as at {figure(example)}")

    def _is_clock(self, variable: Variable, distances: Floats) -> bool:
        """If most older batches are unlike the whole, the column marks batches: a weekday, the id of a load."""
        if self.older and np.median(distances[:-1]) > _CLOCK_DISTANCE:
            self.clocks.add(variable.name)
        return variable.name in self.clocks

    def _shares(self, bins: Ints, training_counts: Any) -> _Shares:
        """`bins` has each row's bin, or a negative number for a row that does not count."""
        expected, counts = np.asarray(training_counts, float), bins >= 0
        flat = np.bincount(
            self.batch[counts] * len(expected) + bins[counts], minlength=(self.older + 1) * len(expected)
        )
        return _Shares(flat.reshape(-1, len(expected)), expected / expected.sum(), expected.sum())


def _usable(published: Predictor, schema: pa.Schema, split: Split) -> list[str]:
    variables = published.variables
    return [n for n in split.new_rows if n in variables and family(schema.field(n).type) == family(variables[n].dtype)]


def _filters_of(run: Run) -> list[list[str]]:
    return [[str(part) for part in one] for one in run.record["inputs"]["filters"]]


def _baseline(model: Predictor, held_out: pd.DataFrame, columns: list[str]) -> dict[str, Any] | None:
    if not columns or len(held_out) < 1 / _UNLIKELY:
        return None
    scores = _scores(model, held_out[columns][:: 1 + len(held_out) // 10_000])
    limit = np.quantile(scores, _UNLIKELY, method="lower") - 1e-6  # equal rows must not fall below it by rounding
    return {"columns": columns, "limit": float(limit), "rows": len(scores)} if np.isfinite(limit) else None


def _scores(model: Predictor, rows: pd.DataFrame) -> Floats:
    with warnings.catch_warnings(action="ignore"):  # of absent columns and unseen labels, which are expected here
        return np.asarray(getattr(model, measure_of(model))(rows))


def _against(shares: _Shares, index: int = 0) -> str:
    return f"{percent(shares.new[index])} of the new rows, against {percent(shares.expected[index])} before"


def _alert(kind: str, column: str | None, words: str) -> Alert:
    return {"kind": kind, "column": column, "message": words if column is None else f"Column {column!r} {words}"}
