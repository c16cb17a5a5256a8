"""CSV and TSV, read whole into the driver's memory. Python's `csv` splits the fields; `spelling` gives them types."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.core.errors import DataError, DataWarning, users_line
from pgm_dask.tables import hive, spelling
from pgm_dask.tables.files import File, FileRecord
from pgm_dask.tables.filters import Filter, RowFilter
from pgm_dask.tables.frames import repeated_name, unreadable
from pgm_dask.tables.listing import Listing, require_same
from pgm_dask.tables.memory_source import TableSource
from pgm_dask.tables.source import ModelTypes

_DELIMITERS = "\t;|,"  # the comma last: it also occurs in numbers
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_HEAD_LINES = 200  # that decide the delimiter and the header: far more than any titles above it
_BATCH_FIELDS = 50_000  # that are Python strings at a time, at some 60 bytes each


class CsvSource(TableSource):
    def __init__(self, listing: Listing, filters: Sequence[Filter], types: ModelTypes | None) -> None:
        self._listing, self._types = listing, types
        self._remarks: list[str] = []
        self._unreadable: dict[str, pa.Field] = {}
        tables = [self._with_unique_names(_read(file, self._remarks), file.record.path) for file in listing.files]
        text = pa.concat_tables(tables, promote_options="default")  # one type for a column of all files
        columns = {name: self._typed(name, text[name]) for name in text.column_names}
        keys = hive.typed(hive.keys_of(listing.files), (), types)
        file_of_row = np.repeat(np.arange(len(tables)), [table.num_rows for table in tables])
        columns |= {name: keys[name].take(file_of_row) for name in keys.column_names if name not in columns}
        fields = [self._unreadable.get(name, pa.field(name, values.type)) for name, values in columns.items()]
        table = pa.table(columns, pa.schema(fields))
        if filters:
            meant = self._as_meant(table, {name for name, _, _ in filters})
            table = table.filter(RowFilter(filters, meant.schema).mask(meant))
        if self._remarks:
            warnings.warn(
                f"In {listing.name}: {'. '.join(dict.fromkeys(self._remarks))}.", DataWarning, stacklevel=users_line()
            )
        super().__init__(listing.name, table, {}, ())

    def files(self) -> list[FileRecord]:
        return [file.record for file in self._listing.files]

    def check_unchanged(self) -> None:
        require_same(self._listing.files, self._listing.list_again())

    def _with_unique_names(self, table: pa.Table, path: str) -> pa.Table:
        """Columns under one heading are unreadable. Those that are only copied are numbered instead, as pandas does."""
        names: list[str] = []
        for heading in table.column_names:
            taken = {*names, *table.column_names} if heading in names else ()
            names.append(next(name for n in count() if (name := f"{heading}.{n}" if n else heading) not in taken))
            if taken and self._types is not None and heading not in self._types:
                self._remarks.append(f"A further column under the heading {heading!r} is named {names[-1]!r}")
            elif taken:
                reason = repeated_name(heading, f"{path} (whose first row must be a header)")
                self._unreadable[heading], names[-1] = unreadable(heading, reason), ""
        return table.rename_columns(names).select([index for index, name in enumerate(names) if name])

    def _typed(self, name: str, text: pa.ChunkedArray) -> pa.ChunkedArray:
        def remark(words: str) -> None:
            self._remarks.append(f"Column {name!r} {words}")

        if name in self._unreadable:
            return text
        if self._types is None:
            return spelling.spelled_values(text, remark)
        return spelling.in_type(text, self._types[name], remark) if name in self._types else spelling.as_written(text)

    def _as_meant(self, table: pa.Table, names: set[str]) -> pa.Table:
        """With these columns as a filter means them, also where they are kept as written."""
        for index, field in enumerate(table.schema):
            if field.name in names and field.name not in self._unreadable and field.type == pa.string():
                values = table[index]
                if self._types is not None and field.name not in self._types:
                    values = spelling.spelled_values(values, lambda remark: None)
                table = table.set_column(index, field.name, spelling.unpadded(values))
        return table


def _read(file: File, remarks: list[str]) -> pa.Table:
    """The fields as text under their headings, null where empty."""
    path = file.record.path
    if path.lower().endswith((".zip", ".xz")):
        raise DataError(f"{path} is compressed in a way that is not read. Unpack it, or use gzip.")
    with file.open() as handle:
        compression = _CODECS.get(path.lower().rpartition(".")[2])
        content = (pa.CompressedInputStream(handle, compression) if compression else handle).read()
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    try:
        delimiter, width, rows = _split(content.removeprefix(codecs.BOM_UTF8))
        headings, *columns = _from_the_header(rows, width, path, remarks)
    except (csv.Error, UnicodeError) as error:
        raise DataError(f"Cannot read {path} as CSV ({error}). Save it as UTF-8 text with balanced quotes.") from None
    names = [heading.strip() for heading in headings.to_pylist()]
    if unnamed := sum(not name and text.null_count < len(text) for name, text in zip(names, columns, strict=True)):
        remarks.append(f"{unnamed} column(s) without a heading were left out")
    if numbers := list(filter(spelling.is_number, names)):
        remarks.append(f"The first row was taken as the header, though it holds {numbers[0]!r}; add one if it is data")
    table = pa.table(columns, names).select([index for index, name in enumerate(names) if name])
    for name, text in zip(names, columns, strict=True):
        if delimiter == ";" and spelling.may_group_thousands(text):  # the mark of countries with a decimal comma
            remarks.append(f"The points in column {name!r} were read as decimal points; remove any that mark thousands")
    if table and re.fullmatch(r"\s*(grand )?totals?:?\s*", table[0][-1].as_py() or "", re.IGNORECASE):
        remarks.append("The last row looks like a total but was read as data; remove it if it is one")
    return table


def _split(content: bytes) -> tuple[str, int, Iterator[list[str]]]:
    """The delimiter that cuts the most lines into equally many fields, how many, and the rows that are not blank.

    `csv.Sniffer` is misled by titles, and by decimal commas.
    """
    head = islice(io.TextIOWrapper(io.BytesIO(content), "utf-8"), _HEAD_LINES)
    bare = [line for line in re.sub(r'"[^"]*"', "x", "".join(head)).split("\n") if line]
    share, delimiter, width = 1 / 3, "\x02", 1  # one column, unless most lines say otherwise
    for mark in _DELIMITERS:
        for marks, lines_alike in Counter(line.count(mark) for line in bare if mark in line).most_common(1):
            if lines_alike / len(bare) > share:
                share, delimiter, width = lines_alike / len(bare), mark, marks + 1
    header = next((line for line in bare if line.count(delimiter) == width - 1), "")
    lines = io.TextIOWrapper(io.BytesIO(_with_standard_quotes(content, delimiter.encode())), "utf-8")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=f"{delimiter} " in header, strict=True)
    return delimiter, width, (row for row in rows if any(map(str.strip, row)))


def _with_standard_quotes(content: bytes, delimiter: bytes) -> bytes:
    """Without spaces around a quoted field, and with doubled quotes where Spark writes a backslash before one."""
    escapes = re.search(rb'\\"[^"%b\r\n]' % delimiter, content)
    if not escapes and not re.search(rb'" +[%b\r\n]' % delimiter, content) and delimiter + b' "' not in content:
        return content
    inside = rb'(?:[^"\\]|\\.)*+' if escapes else rb'(?:[^"]|"")*+'

    def standard(field: re.Match[bytes]) -> bytes:
        return b'"%b"' % (re.sub(rb'\\(\\)|\\(")', rb"\1\2\2", field[1]) if escapes else field[1])

    return re.sub(rb'(?<![^%b\r\n]) *"(%b)" *(?![^%b\r\n])' % (delimiter, inside, delimiter), standard, content)


def _from_the_header(rows: Iterator[list[str]], width: int, path: str, remarks: list[str]) -> list[pa.ChunkedArray]:
    """The headings, then each column. The header is the first row that fills most of the columns in use."""
    if not (head := list(islice(rows, _HEAD_LINES))):
        raise DataError(f"{path} holds only blank lines. Check the path.")
    filled = [{index for index, field in enumerate(row[:width]) if field.strip()} for row in head]
    used = sorted(set().union(*filled))
    others = set(used[1:] or used)  # titles fill the first column, and an index has no heading there
    top = next((row for row, own in enumerate(filled) if len(own & others) > len(others) / 2), 0)
    if any(len(own) > 1 for own in filled[:top]):
        remarks.append(f"The {top} row(s) above the header were left out")
    fitted = (_fitted(row, number, width, path) for number, row in enumerate(chain(head[top:], rows)))
    headings, batches = pa.array(next(fitted)), []
    while batch := list(chain.from_iterable(islice(fitted, 1 + _BATCH_FIELDS // width))):
        fields = pa.array(batch, pa.string())
        batches.append(pc.if_else(pc.equal(fields, ""), None, fields))
    fields = pa.chunked_array(batches, pa.string()).cast(pa.large_string()).combine_chunks()
    columns = (fields.take(np.arange(index, len(fields), width)) for index in range(width))
    return [headings, *(pa.chunked_array([column.cast(pa.string())]) for column in columns)]


def _fitted(row: list[str], number: int, width: int, path: str) -> list[str]:
    """The row without the empty fields that trailing delimiters make."""
    if len(row) == width:
        return row
    if len(row) < width or any(row[width:]):
        raise DataError(
            f"{f'Data row {number}' if number else 'The header'} of {path}, which starts with {row[0][:40]!r}, has "
            f"{len(row)} field(s) where the other rows have {width}. Complete it, quote its text or remove it."
        )
    return row[:width]
