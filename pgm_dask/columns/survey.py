"""What one pass over a column finds out. Surveys of neighbouring rows merge, to one result however rows are cut.

`learning.surveying` runs the pass in tasks, and `kinds` reads the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.columns.axis import is_number, ticks
from pgm_dask.columns.locating import Column, comparable, keyed, occurrences
from pgm_dask.columns.variables import FEW_VALUES
from pgm_dask.core.arrays import Ints

MAX_LABELS = 250_000  # each label is a cell, and every row's posterior has a float for each
_GLANCE = 512  # values that are enough to see that most numeric columns have many


@dataclass(frozen=True)
class Survey:
    observed: int  # rows with a value; for numbers, a finite one
    tally: pa.Table | None  # value, count; None once there are too many values
    extremes: pa.Array | None = None  # this and the rest: for numbers and times only
    sample: pa.Array | None = None  # the values at the sampled positions, in order
    whole: bool = False
    infinite: int = 0


def survey_labels(column: Column, declared: bool) -> Survey:
    """A `declared` label counts even if no row has it."""
    tally = _merge_tallies([_tally(values, keys, declared) for values, keys in keyed(column)], None)
    assert tally is not None
    return Survey(pc.sum(tally["count"]).as_py() or 0, tally if len(tally) <= MAX_LABELS else None)


def survey_numbers(column: Column, sampled: Ints) -> Survey:
    """`sampled` are the sorted positions, within `column`, of the rows whose values are kept."""
    merged = merge([_survey_chunk(values, keys) for values, keys in keyed(column)])
    sample = column.take(sampled)
    sample = sample.combine_chunks() if isinstance(sample, pa.ChunkedArray) else sample
    sample = sample.dictionary_decode() if pa.types.is_dictionary(sample.type) else sample
    return replace(merged, sample=_finite(comparable(sample)))


def merge(surveys: Sequence[Survey]) -> Survey:
    """Of one column's neighbouring rows, in order."""
    if len(surveys) == 1:
        return surveys[0]
    observed, tallies = sum(survey.observed for survey in surveys), [survey.tally for survey in surveys]
    if surveys[0].extremes is None:
        return Survey(observed, _merge_tallies(tallies, MAX_LABELS))
    samples = [survey.sample for survey in surveys if survey.sample is not None]
    return Survey(
        observed,
        _merge_tallies(tallies, FEW_VALUES),
        _extremes(pa.concat_arrays([survey.extremes for survey in surveys])),
        pa.concat_arrays(samples) if samples else None,
        all(survey.whole for survey in surveys),
        sum(survey.infinite for survey in surveys),
    )


def _survey_chunk(values: pa.Array, keys: Ints | None) -> Survey:
    if keys is not None and not pa.types.is_integer(values.type):
        values, keys = values.take(keys), None
    if keys is not None:
        tally = _tally(values, keys, declared=False)
        observed = pc.sum(tally["count"]).as_py() or 0
        return Survey(
            observed, _merge_tallies([tally], FEW_VALUES), _extremes(tally["value"].combine_chunks()), whole=True
        )
    values = comparable(values)
    finite = _finite(values)
    infinite = len(values) - values.null_count - len(finite)
    few = len(finite[:_GLANCE].unique()) <= FEW_VALUES
    tally = _merge_tallies([_tally(finite, None, declared=False)], FEW_VALUES) if few else None
    return Survey(len(finite), tally, _extremes(finite), None, _are_whole(finite), infinite)


def _finite(values: pa.Array) -> pa.Array:
    return values.filter(pc.is_finite(values)) if pa.types.is_floating(values.type) else values.drop_null()


def _are_whole(finite: pa.Array) -> bool:
    if not pa.types.is_floating(finite.type):
        return bool(pa.types.is_integer(finite.type))
    floats = finite.to_numpy()
    exact = 2.0 ** (np.finfo(floats.dtype).nmant + 1)  # beyond this every float is whole, which says nothing
    return all(np.all((part == np.rint(part)) & (np.abs(part) <= exact)) for part in (floats[:_GLANCE], floats))


def _extremes(values: pa.Array) -> pa.Array:
    plain = values if is_number(values.type) else ticks(values)
    return pa.array(list(pc.min_max(plain).values()), plain.type).drop_null().view(values.type)


def _tally(values: pa.Array, keys: Ints | None, declared: bool) -> pa.Table:
    values = comparable(values)
    if keys is None:
        values, counts = pc.value_counts(values).flatten()
    else:
        counts = pa.array(occurrences(keys, len(values)))
    kept = values.is_valid() if declared else pc.and_(values.is_valid(), pc.greater(counts, 0))
    return pa.table({"value": values.filter(kept), "count": counts.filter(kept)})


def _merge_tallies(tallies: Sequence[pa.Table | None], most: int | None) -> pa.Table | None:
    """Values stay in order of first appearance, which is the declared order of an ordered dictionary."""
    known = [tally for tally in tallies if tally is not None]
    if len(known) < len(tallies):
        return None
    merged = known[0]
    if len(known) > 1:
        both = pa.concat_tables(known, promote_options="permissive")
        encoded = both["value"].combine_chunks().dictionary_encode()
        counts = np.bincount(encoded.indices, both["count"].to_numpy(), len(encoded.dictionary)).astype(np.int64)
        merged = pa.table({"value": encoded.dictionary, "count": counts})
    return merged if most is None or len(merged) <= most else None
