"""CSV and TSV, read whole into the driver's memory. DuckDB splits the cells; `spelling` gives them types."""

import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pgm_dask.core.errors import DataError, DataWarning
from pgm_dask.tables import hive
from pgm_dask.tables.csv.spelling import is_number, may_group_thousands, spelled_values
from pgm_dask.tables.filters import Filter
from pgm_dask.tables.frames import require_unique
from pgm_dask.tables.listing import File, FileRecord, Listing, require_same
from pgm_dask.tables.memory_source import TableSource

_DELIMITERS = "\t;|,"  # the comma last: it also occurs in numbers
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_HEAD_BYTES, _HEAD_LINES = 1 << 20, 200
_DUCKDB_CHATTER = re.compile(r'^.*?Error: (Error when sniffing file ".*?"\.)?|(The search space|Possible).*')
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class DelimitedSource(TableSource):
    _label = "read-csv"

    def __init__(self, listing: Listing, filters: Sequence[Filter]) -> None:
        self._listing = listing
        remarks: list[str] = []
        tables = [_read(file, remarks) for file in listing.files]
        text = pa.concat_tables(tables, promote_options="default")  # one type for a column of all files
        columns = {name: _typed(name, text[name], remarks) for name in text.column_names}
        keys = hive.typed(hive.keys_of(listing.files), text=())
        for name in keys.column_names:
            values = [pa.repeat(key, table.num_rows) for key, table in zip(keys[name], tables, strict=True)]
            columns.setdefault(name, pa.chunked_array(values))
        if remarks:
            warnings.warn(f"In {listing.name}: {'. '.join(dict.fromkeys(remarks))}.", DataWarning, stacklevel=2)
        super().__init__(listing.name, pa.table(columns), {}, filters)

    def files(self) -> list[FileRecord]:
        return [file.record for file in self._listing.files]

    def check_unchanged(self) -> None:
        require_same(self._listing.files, self._listing.list_again())


def _typed(name: str, text: pa.ChunkedArray, remarks: list[str]) -> pa.ChunkedArray:
    return spelled_values(text, lambda remark: remarks.append(f"Column {name!r} {remark}"))


def _read(file: File, remarks: list[str]) -> pa.Table:
    """The cells as text under their headings."""
    path = file.record.path
    if path.lower().endswith((".zip", ".xz")):
        raise DataError(f"{path} is compressed in a way that is not read. Unpack it, or use gzip.")
    with file.open() as handle:
        compression = _CODECS.get(path.lower().rpartition(".")[2])
        content = (pa.CompressedInputStream(handle, compression) if compression else handle).read()
    delimiter, width = _delimiter(content[:_HEAD_BYTES].decode(errors="replace"))
    cells = _from_the_header(_split(content, delimiter, path), width, path, remarks)
    table = _under_headings(cells, path, remarks)
    for name in table.column_names if delimiter == ";" else ():  # the mark of countries with a decimal comma
        if may_group_thousands(table[name]):
            remarks.append(f"The points in column {name!r} were read as decimal points; remove any that mark thousands")
    if re.fullmatch(r"(grand )?totals?:?", cells[0][-1].as_py().strip(), re.IGNORECASE):
        remarks.append("The last row looks like a total but was read as data; remove it if it is one")
    return table


def _from_the_header(cells: pa.Table, width: int, path: str, remarks: list[str]) -> pa.Table:
    """Without titles, blank rows and blank columns."""
    filled = [pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False) for column in cells.columns]
    used = [index for index, column in enumerate(filled[:width]) if pc.any(column).as_py()]
    if not used:
        raise DataError(f"{path} holds only blank lines. Check the path.")
    rows = pc.indices_nonzero(reduce(pc.or_, filled))
    top = _header_position([filled[index].take(rows[:_HEAD_LINES]).to_pylist() for index in used])
    if any(sum(column[row].as_py() for column in filled) > 1 for row in rows[:top].to_pylist()):
        remarks.append(f"The {top} row(s) above the header were left out")
    cells = cells.take(rows[top:])
    _require_width(cells, min(width, cells.num_columns), path)
    return cells.select(used)


def _under_headings(cells: pa.Table, path: str, remarks: list[str]) -> pa.Table:
    headings = [column[0].as_py() for column in cells.columns]
    names = [heading.strip() for heading in headings]
    require_unique(filter(None, names), f"{path} (whose first row must be a header)")
    if unnamed := names.count(""):
        remarks.append(f"{unnamed} column(s) without a heading were left out")
    if numbers := list(filter(is_number, names)):
        remarks.append(f"The first row was taken as the header, though it holds {numbers[0]!r}; add one if it is data")
    columns = [column[1:] for column in cells.columns]
    if any(heading.startswith(" ") for heading in headings):  # a space after each delimiter
        columns = [pc.utf8_ltrim(text, " ") for text in columns]
    named = {name: text for name, text in zip(names, columns, strict=True) if name}
    return pa.table({name: pc.if_else(pc.equal(text, ""), None, text) for name, text in named.items()})


def _split(content: bytes, delimiter: str, path: str) -> pa.Table:
    """Every row as text, with "" for an empty cell and null for an absent one."""
    import duckdb

    try:
        with duckdb.connect(config=_OFFLINE) as database:
            database.execute("SET enable_progress_bar = false")
            return database.read_csv(
                BytesIO(content.replace(b"\r\n", b"\n")),  # DuckDB refuses a mixture of line endings
                sep=delimiter,
                quotechar='"',
                comment="",
                header=False,
                all_varchar=True,
                na_values="\x01",
                null_padding=True,
                parallel=False,  # padding cannot tell a quoted line break otherwise
            ).to_arrow_table()
    except duckdb.Error as error:
        cause = _DUCKDB_CHATTER.sub("", " ".join(str(error).split())).strip(" .")
        raise DataError(
            f"Cannot read {path} as CSV ({textwrap.shorten(cause, 300)}). "
            "Save it as UTF-8 text with balanced quotes and a cell for each heading."
        ) from None


def _delimiter(head: str) -> tuple[str, int]:
    """The delimiter that cuts the most lines into equally many cells, and how many.

    DuckDB's own choice favours many cells: given decimal commas, it splits the numbers and drops the header.
    """
    lines = re.sub(r'"[^"]*"', "x", head).splitlines()[:_HEAD_LINES]
    best = 0.0, "\x02", 1  # one column, unless most lines say otherwise
    for delimiter in _DELIMITERS:
        widths = [line.count(delimiter) + 1 for line in lines if line]
        for width, count in Counter(width for width in widths if width > 1).most_common(1):
            if count / len(widths) > max(best[0], 1 / 3):
                best = count / len(widths), delimiter, width
    return best[1:]


def _header_position(filled: list[list[bool]]) -> int:
    """The first row that fills most columns. The first column does not count: titles fill it, and indexes do not."""
    others = filled[1:] or filled
    return next((row for row, cells in enumerate(zip(*others, strict=True)) if sum(cells) > len(others) / 2), 0)


def _require_width(cells: pa.Table, width: int, path: str) -> None:
    long = (pc.not_equal(column, "").fill_null(False) for column in cells.columns[width:])
    row = pc.index(reduce(pc.or_, long, cells[width - 1].is_null()), True).as_py()
    if row >= 0:
        found = [cell for column in cells.columns if (cell := column[row].as_py()) is not None]
        raise DataError(
            f"{'Data row ' + str(row) if row else 'The header'} of {path}, which starts with {found[0][:40]!r}, has "
            f"{len(found)} cell(s) where the other rows have {width}. Complete it, quote its text or remove it."
        )
