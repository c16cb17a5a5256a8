"""The values that a column of text spells, for CSV files and folder names.

A column changes type only if every field agrees, and never by a guess: what is doubtful stays text, with a remark.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.columns.axis import family

_WHOLE = r"[+-]?(0|[1-9]\d*)"  # not 007
_EXPONENT = r"(e[+-]?\d+)?"
_NUMBER = rf"({_WHOLE}(\.\d*)?|[+-]?\.\d+){_EXPONENT}|[+-]?inf(inity)?"
_PADDED_NUMBER = rf"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
_COMMA_NUMBER = rf"{_WHOLE}(,\d+)?{_EXPONENT}"
_COMMA_THOUSANDS = r"[+-]?(0|[1-9]\d{0,2}(,\d{3})*)"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_MISSING = r"na|n/a|#n/a|<na>|nan|nat|null|none|\\n|[?.-]|"
_LIKE_A_NUMBER = r"[-+(\x{2212}]?\p{Sc}?\s?[-+]?[.,]?\d[\d.,'\x{2019}\s\p{Zs}]*(e[+-]?\d+)?(%|\p{Sc}|\)|-)?"
_DAY_FORMATS = (
    *(mark.join(order) for mark in "/.-" for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(day.replace("%b", month) for day in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y") for month in ("%b", "%B")),
)
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_LIKE_A_DAY = r"(\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{1,4}|[a-z]{3,9} \d\d?,? \d{4})([ t]\d\d?:.*)?"

Remark = Callable[[str], None]


def is_number(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d[\d.,]*", text) is not None


def number(text: str) -> Decimal | None:
    """Exactly the number that the text spells, leading zeros or not."""
    return Decimal(text) if re.fullmatch(_PADDED_NUMBER, text.strip(), re.IGNORECASE) else None


def is_iso_day(text: str) -> bool:
    return re.match(_ISO_DAY, text) is not None


def other_day(labels: pa.Array) -> str | None:
    """A label that looks like a date but does not start as YYYY-MM-DD, if there is one."""
    looks = _matches(labels, rf"{_LIKE_A_DAY}|\d{{8}}")
    return next(iter(labels.filter(pc.and_not(looks, _matches(labels, f"{_ISO_DAY}.*")))[:1].to_pylist()), None)


def may_group_thousands(text: pa.ChunkedArray) -> bool:
    """Whether every point in these numbers could be that of 1.200 for twelve hundred."""
    return _all(text, r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})?)") and not _all(text, _WHOLE)


def exact_values(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """For what a program wrote: booleans, numbers and ISO dates, provided that different texts stay different."""
    values = _plain(text)
    distinct = pc.count_distinct(text).as_py()
    return values if values is not None and pc.count_distinct(values).as_py() == distinct else text


def unpadded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text such as 01 to 12 as the integers that a filter means by it, provided that different texts stay different."""
    if family(values.type) != "text" or not _all(values, r"\d{1,18}"):
        return values
    integers = values.cast(pa.int64())
    return integers if pc.count_distinct(integers) == pc.count_distinct(values) else values


def as_written(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """For a column that is only copied: in a type only if each value prints as its text again, so 1.10 stays text."""
    labels = pc.unique(text).drop_null()
    if not len(labels) or (values := _plain(labels)) is None or len(pc.unique(values)) < len(labels):
        return text
    for label, value in zip(labels.to_pylist(), values.to_pylist(), strict=True):
        if label != str(value) and not isinstance(value, bool) and f"{label}.0" != str(value):
            return text
    return values.take(pc.index_in(text, labels))


def in_type(text: pa.ChunkedArray, wanted: pa.DataType, remark: Remark) -> pa.ChunkedArray | pa.Array:
    """For a column that a model knows. Its type settles what the text leaves open: 10001 may be a label, 007 a number.

    Text that does not fit is left for the model to refuse.
    """
    if (holds := family(wanted)) in ("text", "bytes"):
        return text if holds == "text" else text.cast(pa.binary())
    fields = pc.utf8_trim_whitespace(text)
    if pc.all(missing := _matches(fields, _MISSING), min_count=0).as_py():
        return pa.nulls(len(text))
    remarks: list[str] = []
    if family((values := spelled_values(text, remarks.append)).type) != holds:
        fields = pc.if_else(missing, None, fields)
        with suppress(ValueError):
            if holds == "numbers" and _all(fields.drop_null(), _PADDED_NUMBER):
                return fields.cast(pa.int64() if _all(fields.drop_null(), r"-?\d{1,18}") else pa.float64())
            if holds == "booleans":
                return fields.cast(pa.bool_())  # also from 0 and 1
            if holds == "durations" and not pc.any(_matches(fields, _PADDED_NUMBER)).as_py():
                return pa.array(pd.to_timedelta(fields.to_pandas()))
    for one in remarks:
        remark(one)
    return values


def spelled_values(text: pa.ChunkedArray, remark: Remark) -> pa.ChunkedArray | pa.Array:
    """For what a person or a spreadsheet may have written. Each distinct text is looked at once."""
    labels, counts = pc.value_counts(text.drop_null()).flatten()
    if not len(labels):
        return pa.nulls(len(text))
    fields = pc.utf8_trim_whitespace(labels)
    missing = _matches(fields, _MISSING)
    fields = pc.if_else(missing, None, fields)
    if fields.null_count == len(fields):
        return text
    for read in (lambda fields, _: _plain(fields), _comma_numbers, _written_days):
        if (values := read(fields, remark)) is not None:
            if markers := [label for label in labels.filter(missing).to_pylist() if label.strip()]:
                remark(f"has {', '.join(map(repr, markers))} among its values, read as missing")
            return values.take(pc.index_in(text, labels))
    _remark_on_text(fields.drop_null(), counts.filter(fields.is_valid()), remark)
    _remark_on_twins(labels, remark)
    return text


def _plain(fields: pa.Array) -> pa.Array | None:
    """Spellings that mean one thing everywhere."""
    try:
        if _all(fields, "true|false"):
            return fields.cast(pa.bool_())
        if _all(fields, _WHOLE):
            signed = pc.any(pc.starts_with(fields, "-")).as_py() or _all(fields, r".{1,18}|[1-8].{18}")
            return pc.utf8_ltrim(fields, "+").cast(pa.int64() if signed else pa.uint64())
        if _all(fields, _NUMBER) and not _all(fields, r"\d+|\d+e\d+"):  # 1E5 beside 2E1 is rather a code
            return fields.cast(pa.float64())
        if _all(fields, _ISO_DAY):
            return fields.cast(pa.date32())
        if _all(fields, rf"{_ISO_DAY}([ t]{_CLOCK})?"):
            return fields.cast(pa.timestamp(_unit(fields)))
        if _all(fields, rf"{_ISO_DAY}[ t]{_CLOCK}(z|[+-]\d\d(:?\d\d)?)"):
            return fields.cast(pa.timestamp(_unit(fields), "UTC"))
        if _all(fields, r"\d\d:\d\d:\d\d(\.\d+)?"):
            return pc.binary_join_element_wise("1970-01-01", fields, " ").cast(pa.timestamp("us")).cast(pa.time64("us"))
    except pa.ArrowInvalid:  # the 30th of February, an integer of 25 digits
        pass
    return None


def _unit(moments: pa.Array) -> str:
    return "ns" if pc.any(pc.match_substring_regex(moments, r"\.\d{7}")).as_py() else "us"


def _comma_numbers(fields: pa.Array, remark: Remark) -> pa.Array | None:
    """1,5 and 1.234,5 and 1,234.5 can each be read one way only; a column of nothing but 1,234 cannot."""
    english = _all(fields, rf"{_COMMA_THOUSANDS}(\.\d+)?|{_NUMBER}")
    continental = _all(fields, rf"{_COMMA_NUMBER}|[+-]?[1-9]\d{{0,2}}(\.\d{{3}})+(,\d+)?")
    if english == continental:
        return None
    digits = pc.replace_substring(pc.replace_substring(fields, "," if english else ".", ""), ",", ".")
    if (values := _plain(digits)) is not None and not _all(fields, r"[^,]*"):
        example = pc.index(pc.match_substring(fields, ","), True).as_py()
        remark(f"has commas in its numbers: {fields[example].as_py()!r} was read as {values[example].as_py()}")
        return values
    return None


def _written_days(fields: pa.Array, remark: Remark) -> pa.Array | None:
    """Dates in any one format, if no other format fits all of them with another meaning."""
    if not _all(fields, _LIKE_A_DAY):
        return None
    first, readings = fields.drop_null()[:1], []
    for day in _DAY_FORMATS:
        for clock in _CLOCK_FORMATS:
            if _parse(first, day + clock) is not None and (moments := _parse(fields, day + clock)) is not None:
                readings.append(moments if clock else moments.cast(pa.date32()))
    return readings[0] if readings and all(reading.equals(readings[0]) for reading in readings) else None


def _parse(fields: pa.Array, form: str) -> pa.Array | None:
    try:
        return pa.array(pd.to_datetime(fields.to_pandas(), format=form)).cast(pa.timestamp("us"))
    except ValueError:
        return None


def _remark_on_text(fields: pa.Array, counts: pa.Array, remark: Remark) -> None:
    for pattern, likeness, remedy in (
        (_LIKE_A_DAY, "dates", "write them all as YYYY-MM-DD"),
        (_LIKE_A_NUMBER, "numbers", "write them all like 1234.5"),
    ):
        alike = _matches(fields, pattern)
        if pc.sum(counts.filter(alike), min_count=0).as_py() > pc.sum(counts).as_py() / 2:
            odd = fields.filter(pc.invert(alike)) or fields.filter(pc.invert(_matches(fields, _NUMBER))) or fields
            remark(
                f"looks like {likeness} but was kept as text, for {odd[0].as_py()!r}; if they are {likeness}, {remedy}"
            )
            return


def _remark_on_twins(labels: pa.Array, remark: Remark) -> None:
    looks = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(labels, "NFKC")))
    distinct, counts = pc.value_counts(looks).flatten()
    if shared := distinct.filter(pc.greater(counts, 1)):
        first, second = labels.filter(pc.equal(looks, shared[0]))[:2].to_pylist()
        remark(f"has labels that look alike but were kept apart, such as {first!a} and {second!a}")


def _matches(fields: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(fields, f"^(?:{pattern})$", ignore_case=True)


def _all(fields: pa.Array, pattern: str) -> bool:
    return bool(
        pc.all(_matches(fields[:8], pattern), min_count=0).as_py() and pc.all(_matches(fields, pattern)).as_py()
    )
