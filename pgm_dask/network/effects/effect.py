"""Estimates a treatment's effect from rows, with a bootstrap interval."""

import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from pgm_dask.asking.given import Typed
from pgm_dask.columns.axis import family
from pgm_dask.columns.binning import MAX_LEVELS, Binning, is_ordered
from pgm_dask.columns.conditions import event_of, outcome_name
from pgm_dask.columns.events import Event, LabelEvent
from pgm_dask.columns.locating import locate
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.columns.wording import state_values, statement
from pgm_dask.core import settings
from pgm_dask.core.arrays import Bools, Floats, Ints
from pgm_dask.core.errors import ApproximationWarning, DataError, DataWarning, SettingsError, users_line
from pgm_dask.core.seeds import stream
from pgm_dask.core.words import listed
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import Dataset, open_dataset
from pgm_dask.network.effects.standardisation import Study
from pgm_dask.network.effects.terms import Values, most_terms, terms_of
from pgm_dask.network.structure.bin_choice import BinChoice

_MOST_VALUES = 2**24  # rows x columns of the regression: 128 MB, of which a task makes two copies
_MOST_GROUPS = 64
_THIN_OVERLAP = 0.1  # of the rows out of a treatment's reach; where overlap is plainly good, a few percent are
_FEWEST_EVENTS = 10  # in a group, for a normal interval to hold


def effect(
    data: Any,
    treatment: str,
    outcome: str,
    *,
    adjust: Iterable[str] = (),
    value: Any = ...,
    bins: int | Mapping[str, int | Sequence[Any]] | None = None,
    resamples: int = 200,
    level: float = 0.95,
    **options: Unpack[CommonOptions],
) -> pd.DataFrame:
    """What the outcome would be if every row had each value of the treatment, and how that differs from the first.

    It is an effect only if `adjust` closes every back door. The frame has a row for each value: its `rows`, the
    `outcome`, and its `difference` with the bounds `low` and `high`; for a chance also `ratio`, `ratio_low` and
    `ratio_high`. `attrs["outcome"]` names the outcome. Rows with a null in any of these columns are left out.

    Args:
        data: As for `learn_bn`.
        treatment: A column. A number with many values goes by bin.
        outcome: A column.
        adjust: The confounders, such as a network's `adjustment_set`.
        value: A condition on the outcome, whose chance is then estimated. By default it is True, 1 of 0 and 1, or the
            rarest label; any other number gives its mean.
        bins: The treatment's: a count, or by its name a count or a list of edges.
        resamples: How many bootstrap resamples the interval comes from.
        level: The interval's confidence.
        options: kinds, missing_as_state, sample_weight, client, storage_options, seed, progress.

    >>> found = pgm.effect(penguins.dropna(), "sex", "body_mass_g", adjust=["species"])
    >>> found.loc["male", ["difference", "low", "high"]].round(-2).tolist()
    [700.0, 600.0, 700.0]
    """
    resamples = settings.whole_number("resamples", resamples, 2)
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise SettingsError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    with open_dataset(data, options) as dataset:
        question, runner = _Question.checked(dataset, treatment, outcome, adjust, value, bins), dataset.runner
        most = _MOST_VALUES // (sum(map(most_terms, question.confounders)) + 2 * question.bins.size)
        prepared = runner.task("regression", _prepare, dataset.uncoded(most), question)
        (kept,), (found,) = runner.keep_and_compute(
            [prepared], [runner.task("regression", _survey, prepared)], "Fitting"
        )
        seeds = [stream(dataset.seed, f"resample {n}") for n in range(resamples)]
        step = -(-resamples // (4 * runner.threads))
        tasks = [runner.task("resample", _resampled, kept, seeds[n : n + step]) for n in range(0, resamples, step)]
        resampled = np.concatenate(runner.compute(tasks, "Resampling"))
        rows = dataset.schema.weighted_rows or dataset.schema.rows
    labels = [question.labels[state] for state in found.states]
    if rows > most:
        message = f"The effect and its interval come from a random {most:,} of the {rows:,} rows."
        warnings.warn(message, ApproximationWarning, stacklevel=users_line())
    for message in _cautions(question, found, labels):
        warnings.warn(message, DataWarning, stacklevel=users_line())
    index = pd.Index(labels, dtype=object if None in labels else None, name=treatment)
    frame = pd.DataFrame(_columns(found, resampled, level, question.event is not None), index)
    frame.attrs["outcome"] = question.name
    return frame


@dataclass(frozen=True, eq=False)
class _Question:
    treatment: Variable
    bins: Binning
    outcome: Variable
    event: Event | None  # None for a mean
    name: str  # of the outcome
    confounders: list[Variable]

    @classmethod
    def checked(cls, dataset: Dataset, treatment: str, outcome: str, adjust: Any, value: Any, bins: Any) -> "_Question":
        names = [*dataset.names("treatment", [treatment]), *dataset.names("outcome", [outcome])]
        names += sorted(dataset.names("adjust", adjust))
        for name in {name for name in names if names.count(name) > 1}:
            raise SettingsError(f"{name!r} is more than one of the treatment, the outcome and adjust. Make it one.")
        if isinstance(bins, Mapping) and set(bins) - {treatment}:
            raise SettingsError(f"bins applies only to the treatment, {treatment!r}. Other numbers keep their values.")
        dataset.narrow(names)
        choice, schema = BinChoice.checked(dataset, bins), dataset.schema
        treated, measured, *confounders = (schema[schema.index(name)] for name in names)
        binning = choice.even(treated, choice.wanted(treated, schema.rows))
        if binning.size > _MOST_GROUPS:
            raise DataError(f"The treatment {treatment!r} has more than {_MOST_GROUPS} values. Group them first.")
        if (value := _default_value(measured) if value is ... else value) is ...:
            return cls(treated, binning, measured, None, f"mean of {outcome}", confounders)
        value = value.on(schema, outcome) if isinstance(value, Typed) else value
        return cls(treated, binning, measured, event_of(measured, value), outcome_name(outcome, value), confounders)

    @property
    def labels(self) -> list[Any]:
        return state_values(self.treatment, self.bins)


def _default_value(outcome: Variable) -> Any:
    if isinstance(outcome, Labelled) and outcome.labels.to_pylist() == [0, 1]:  # or False and True
        return outcome.values[1]
    if isinstance(outcome, Labelled) and not is_ordered(outcome):
        held = np.flatnonzero(outcome.counts[: len(outcome.labels)])[::-1]  # of equals the last, such as "yes"
        return outcome.values[held[np.argmin(outcome.counts[held])]]
    if family(outcome.dtype) != "numbers":
        raise SettingsError(f"{outcome.name!r} holds times. Make it a number, or give a range of it as value.")
    return ...


class _Prepared(NamedTuple):
    study: Study
    states: Ints  # the treatment's bins that some row has
    nulls: dict[str, int]  # by column
    read: int  # rows


class _Found(NamedTuple):
    outcomes: Floats  # this and the next six: by group
    states: Ints
    rows: Ints
    effective: Floats  # rows
    events: Floats  # or rows without the event, whichever are fewer
    has_event: Bools
    out_of_reach: Floats
    nulls: dict[str, int]
    read: int


def _prepare(rows: tuple[dict[str, list[pa.Array]], Floats], question: _Question) -> _Prepared:
    (chunks, weights), variables = rows, [question.treatment, question.outcome, *question.confounders]
    columns = [_values(variable, chunks[variable.name]) for variable in variables]
    is_null = np.array([own.cells == own.variable.size for own in columns])
    is_null[1] |= np.isnan(columns[1].numbers) & (question.event is None)  # None, as a state, has no mean
    whole = np.flatnonzero(~is_null.any(axis=0))
    treated, measured, *confounders = (own.take(whole) for own in columns)
    states, groups = np.unique(question.bins.of_cell[treated.cells], return_inverse=True)
    if len(states) < 2:
        raise DataError(
            f"An effect compares values of {question.treatment.name!r}, and the {len(whole):,} rows without nulls have "
            f"{len(states)}. Adjust for fewer columns, or name those with nulls in missing_as_state."
        )
    outcomes = measured.numbers if question.event is None else _meets(question.event, measured).astype(float)
    if question.event is not None and outcomes.min() == outcomes.max():
        raise DataError(f"{question.name} is {outcomes[0]:.0f} in these rows, so nothing can change it. Check value.")
    study = Study.of(groups, outcomes, list(map(terms_of, confounders)), weights[whole], question.event is not None)
    nulls = {variable.name: int(own.sum()) for variable, own in zip(variables, is_null, strict=True) if own.any()}
    return _Prepared(study, states, nulls, len(weights))


def _values(variable: Variable, chunks: list[pa.Array]) -> Values:
    found = [locate(variable, chunk) for chunk in chunks]
    cells = np.concatenate([own.cells for own in found])
    if isinstance(variable, Gridded):
        return Values(variable, cells, np.concatenate([own.positions for own in found if own.positions is not None]))
    by_cell = np.append(variable.means if is_ordered(variable) else [], np.nan)
    return Values(variable, cells, by_cell[np.minimum(cells, len(by_cell) - 1)])


def _meets(event: Event, values: Values) -> Bools:
    if isinstance(event, LabelEvent):
        return event.allowed[values.cells]
    x, meets = values.numbers, np.isnan(values.numbers) & bool(event.none)
    for (low, low_side), (high, high_side) in event.intervals:
        meets |= (x > low if low_side else x >= low) & (x < high if high_side else x <= high)
    return meets


def _survey(prepared: _Prepared) -> _Found:
    study, states, nulls, read = prepared
    rows, events = np.bincount(study.groups), np.bincount(study.groups, study.outcomes)
    effective = np.bincount(study.groups, study.weights) ** 2 / np.bincount(study.groups, study.weights**2)
    rarer = np.minimum(events, rows - events) if study.is_chance else rows.astype(float)
    return _Found(study.standardised(), states, rows, effective, rarer, events > 0, study.out_of_reach(), nulls, read)


def _resampled(prepared: _Prepared, seeds: list[int]) -> Floats:
    return np.array([prepared.study.standardised(seed) for seed in seeds])


def _columns(found: _Found, resampled: Floats, level: float, is_chance: bool) -> dict[str, Any]:
    """Intervals are Student's, on the resamples' spread: its noise is a third of that of their outer percentiles."""
    freedom = np.clip(np.minimum(found.effective, found.effective[0]) - 1, 1, len(resampled) - 1)

    def interval(outcomes: Floats, others: Floats) -> Floats:
        reach = stdtrit(freedom, (1 + level) / 2) * (others - others[:, :1]).std(axis=0, ddof=1)
        return np.asarray(outcomes - outcomes[0] + np.outer([0, -1, 1], reach))

    columns, differences = {"rows": found.rows, "outcome": found.outcomes}, interval(found.outcomes, resampled)
    columns |= zip(("difference", "low", "high"), differences.clip(-1, 1) if is_chance else differences, strict=True)
    if is_chance:
        with np.errstate(over="ignore"):
            ratios = np.exp(interval(np.log(found.outcomes), np.log(resampled)))
        ratios[:, ~(found.has_event & found.has_event[0])] = np.nan  # every resample would agree on the ridge's value
        columns |= zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)
    return columns


def _cautions(question: _Question, found: _Found, labels: list[Any]) -> Iterable[str]:
    groups = [statement(question.treatment.name, label) for label in labels]
    if found.nulls:
        columns = listed([f"{name!r}: {count:,}" for name, count in found.nulls.items()])
        yield (
            f"{found.read - found.rows.sum():,} of {found.read:,} rows are left out for their nulls ({columns}). Where "
            "a confounder's null means 'does not apply', name it in missing_as_state."
        )
    if thin := [
        f"{g} ({share:.0%})" for g, share in zip(groups, found.out_of_reach, strict=True) if share > _THIN_OVERLAP
    ]:
        yield (
            f"The groups barely overlap. A share of the rows has next to no counterparts with {listed(thin)}, so the "
            "effect there is extrapolated, and its interval may be too narrow. Keep to rows that could have had any "
            "value, and adjust for nothing that follows from the treatment."
        )
    if few := [group for group, events in zip(groups, found.events, strict=True) if events < _FEWEST_EVENTS]:
        what = "rows" if question.event is None else "rows with the outcome, or without it,"
        yield f"Fewer than {_FEWEST_EVENTS} {what} have {listed(few)}, so the interval is rough. Merge small groups."
    if question.event is not None and not found.has_event.all():
        without = listed([group for group, has in zip(groups, found.has_event, strict=True) if not has])
        yield f"No row with {without} has the outcome, so ratios with it are null. Read the difference."
    if question.event is None and question.outcome.far:
        yield (
            f"Some values of {question.outcome.name!r} lie far out, and count in its mean. If they stand for "
            "'unknown', make them null."
        )
    if many := [repr(v.name) for v in question.confounders if not is_ordered(v) and v.size > MAX_LEVELS]:
        yield f"Only the {MAX_LEVELS - 1} commonest labels of {listed(many)} are adjusted for. Group the others."
