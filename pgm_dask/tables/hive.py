"""Columns that are kept in folder names, as in year=2024/city=Oslo/part-0.parquet, for Parquet and CSV alike.

`parquet_source` and `csv_source` add them to each file's rows; `spelling` gives them types.
"""

import posixpath
from collections.abc import Container, Sequence
from urllib.parse import unquote

import pyarrow as pa

from pgm_dask.tables import spelling
from pgm_dask.tables.files import File
from pgm_dask.tables.source import ModelTypes

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def keys_of(files: Sequence[File], known_text: Container[str] = ()) -> pa.Table:
    """The keys as text, a row per file. Only folders below what the user named count: those above hold all rows.

    DuckDB writes a null as NULL. That is a label only beside Hive's own null, or in a key that is `known_text`.
    """
    root = posixpath.commonpath({"/" + file.root.strip("/") for file in files} or {"/"})
    found = [_keys(("/" + file.path.strip("/"))[len(root) :]) for file in files]
    columns = {}
    for name in dict.fromkeys(name for keys in found for name in keys):
        values = [keys.get(name, "") for keys in found]
        null = _HIVE_NULL if name in known_text or _HIVE_NULL in values else "NULL"
        columns[name] = pa.array([None if value in ("", null) else value for value in values], pa.string())
    return pa.table(columns)


def typed(keys: pa.Table, known_text: Container[str], types: ModelTypes | None) -> pa.Table:
    """A key has the model's type, if any. Else it is text unless no spelling is lost: `01` stays text."""

    def values(name: str) -> pa.ChunkedArray:
        if types and name in types:
            return spelling.in_type(keys[name], types[name], lambda remark: None)
        if name in known_text:
            return keys[name]
        return (spelling.exact_values if types is None else spelling.as_written)(keys[name])

    return pa.table({name: values(name) for name in keys.column_names})


def _keys(path: str) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(name): unquote(value) for name, value in pairs}
