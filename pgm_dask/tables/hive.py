"""Columns that are kept in folder names, as in year=2024/city=Oslo/part-0.parquet, for Parquet and CSV alike."""

import posixpath
from collections.abc import Container, Sequence
from urllib.parse import unquote

import pyarrow as pa

from pgm_dask.tables.listing import File
from pgm_dask.tables.spelling import exact_values

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "")


def keys_of(files: Sequence[File]) -> pa.Table:
    """The keys as text, a row per file. Only folders below what the user named count: those above hold all rows."""
    root = posixpath.commonpath({"/" + file.root.strip("/") for file in files} or {"/"})
    found = [_keys(("/" + file.path.strip("/"))[len(root) :]) for file in files]
    names = dict.fromkeys(name for keys in found for name in keys)
    return pa.table({name: pa.array([keys.get(name) for keys in found], pa.string()) for name in names})


def typed(keys: pa.Table, text: Container[str]) -> pa.Table:
    """A key is a number, a date or a boolean only if no spelling is lost: `01` stays text."""
    return pa.table({name: keys[name] if name in text else exact_values(keys[name]) for name in keys.column_names})


def _keys(path: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(name): None if value in _NULLS else unquote(value) for name, value in pairs}
