"""Delta and Iceberg tables: which Parquet files make up one snapshot. `parquet.parquet_source` reads them.

A table's folder also keeps the rows that were deleted or replaced, so `listing` must never read it as plain files.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn
from urllib.parse import unquote

import fsspec
import pyarrow as pa

from pgm_dask.core.errors import DataError
from pgm_dask.core.storage import filesystem_of, is_local, real_path, without_credentials
from pgm_dask.tables.files import File, FileRecord, explained, is_web, shown_path

# What marks a table, as a path below its folder.
_MARKS = re.compile(
    r"/(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)"
    r"|(?P<Iceberg>metadata/(?:v\d+|\d+-[0-9a-f-]{36})(?:\.gz)?\.metadata\.json(?:\.gz)?$))"
)
_REMEDIES = {
    "Delta": "Name the table's folder by itself, and choose rows with filters.",
    "Iceberg": "Name the table's current metadata.json by itself, as its catalog gives it.",
    "Hudi": "Hudi is not read: export a snapshot to Parquet.",
}
# Features under which a data file still reads as plain Parquet, unless the checks in `_delta` say otherwise.
_DELTA_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType"),
}
_DELTA_OPTIONS = {  # from fsspec's names to those of deltalake
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
    "anon": "aws_skip_signature",
}


@dataclass(frozen=True)
class Snapshot:
    name: str  # without credentials
    version: dict[str, Any]  # the table's `format`, and its `version` or snapshot id
    schema: pa.Schema
    files: list[File]
    keys: pa.Table  # a row for each file: the values of columns that the files do not store
    names_by_id: dict[int, str] | None = None  # Iceberg finds a column by its id, since it may have been renamed
    ids_by_name: dict[str, int] = field(default_factory=dict)  # for files that were written without ids
    required: frozenset[str] = frozenset()  # columns whose absence from a file would not mean null


def snapshot_at(url: str, storage_options: Mapping[str, Any]) -> Snapshot | None:
    """The latest snapshot, if the URL is a Delta table's folder or an Iceberg table's metadata.json."""
    with explained("reach", url):
        filesystem, path = filesystem_of(url, storage_options)
        filesystem.invalidate_cache()
        if re.search(r"metadata\.json(\.gz)?$", path):
            return _iceberg(url, filesystem, path)
        if not is_web(filesystem) and _holds(filesystem, path, "_delta_log"):
            return _delta(url, filesystem, path.rstrip("/"), storage_options)
    return None


def refuse_tables_among(url: str, filesystem: fsspec.AbstractFileSystem, paths: Iterable[str]) -> None:
    for mark in filter(None, map(_MARKS.search, paths)):
        _refuse(url, str(mark.lastgroup), shown_path(filesystem, mark.string[: mark.start()]))


def refuse_tables_above(url: str, filesystem: fsspec.AbstractFileSystem, folder: str, cleared: set[str]) -> None:
    """Looks in the folder and in each above it, unless it is in `cleared`, which grows."""
    folder = real_path(folder) if is_local(filesystem) else folder.rstrip("/")
    while folder and folder not in cleared and not is_web(filesystem):
        cleared.add(folder)
        if "=" not in posixpath.basename(folder):  # a partition is no table, and there may be thousands
            marks = [f"{folder}/{name}/" for name in ("_delta_log", ".hoodie") if _holds(filesystem, folder, name)]
            with suppress(OSError):
                marks += filesystem.ls(f"{folder}/metadata", detail=False)
            refuse_tables_among(url, filesystem, marks)
        folder = posixpath.dirname(folder)


def _holds(filesystem: fsspec.AbstractFileSystem, folder: str, name: str) -> bool:
    with suppress(OSError):  # a user may be allowed to list no more than their own prefix
        return bool(filesystem.isdir(posixpath.join(folder, name)))
    return False


def _refuse(url: str, kind: str, table: str) -> NoReturn:
    raise DataError(
        f"{without_credentials(url)} has files of the {kind} table {table}, which keeps deleted rows too. "
        + _REMEDIES[kind]
    )


def _delta(url: str, filesystem: fsspec.AbstractFileSystem, root: str, options: Mapping[str, Any]) -> Snapshot:
    name = without_credentials(url)
    with _extra("delta", name):
        from deltalake import DeltaTable

    local = is_local(filesystem)
    with explained("read the Delta table", url):
        table = DeltaTable(root if local else filesystem.unstrip_protocol(root), storage_options=_for_delta(options))
    features = set(table.protocol().reader_features or ())
    unread = [f"the feature {feature}" for feature in sorted(features - _DELTA_FEATURES)]
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unread.append("column mapping")
    actions = pa.table(table.get_add_actions(flatten=False))
    if "deletionVectors" in features and actions.num_rows and actions["deletion_vector"].null_count < actions.num_rows:
        unread.append("deletion vectors")
    if unread:
        raise DataError(
            f"The Delta table {name} uses {unread[0]}, which pgm-dask does not read. Export a snapshot to Parquet, "
            "or pass the rows from a reader that does, such as Polars."
        )
    schema, files, keys = pa.schema(table.schema().to_arrow()), [], pa.table({})
    if actions.num_rows:
        actions = actions.select([n for n in ("path", "size_bytes", "partition") if n in actions.column_names])
        actions = actions.sort_by("path")
        for path, size in zip(
            map(unquote, actions["path"].to_pylist()), actions["size_bytes"].to_pylist(), strict=True
        ):
            files.append(_file(filesystem, path if "://" in path else posixpath.join(root, path), size))
        if table.metadata().partition_columns:
            keys = pa.Table.from_struct_array(actions["partition"])
    return Snapshot(name, {"format": "delta", "version": table.version()}, schema, files, keys)


def _for_delta(options: Mapping[str, Any]) -> dict[str, str]:
    """deltalake reads the log with a client of its own."""
    flat = {**options, **options.get("client_kwargs", {})}
    named = {_DELTA_OPTIONS.get(key, key): str(value) for key, value in flat.items() if isinstance(value, str | bool)}
    return named | ({"allow_http": "true"} if named.get("aws_endpoint_url", "").startswith("http:") else {})


def _iceberg(url: str, filesystem: fsspec.AbstractFileSystem, path: str) -> Snapshot:
    name = without_credentials(url)
    with _extra("iceberg", name):
        from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
        from pyiceberg.serializers import FromInputFile

    class OnOurFilesystem(FsspecFileIO):
        def new_input(self, location: str) -> FsspecInputFile:
            return FsspecInputFile(location, filesystem)

    io = OnOurFilesystem({})
    metadata = FromInputFile.table_metadata(io.new_input(path))
    snapshot, schema = metadata.current_snapshot(), metadata.schema()
    manifests = snapshot.manifests(io) if snapshot else []
    listed = [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(io)]
    for file in listed:
        if file.content.name != "DATA" or file.file_format.name != "PARQUET":
            unread = f"{file.file_format.name} files" if file.content.name == "DATA" else "delete files"
            raise DataError(
                f"The Iceberg table {name} has {unread}, which pgm-dask does not read. Rewrite its data files as "
                "Parquet, or pass the rows from a reader that does, such as pyiceberg's to_arrow_batch_reader()."
            )
    files = [_file(filesystem, file.file_path, file.file_size_in_bytes) for file in listed]
    partitions = (part for spec in metadata.partition_specs for part in spec.fields)
    identities = {part.source_id for part in partitions if str(part.transform) == "identity"}
    return Snapshot(
        name,
        {"format": "iceberg", "version": snapshot and snapshot.snapshot_id, "schema": schema.schema_id},
        schema.as_arrow(),
        sorted(files, key=lambda file: file.path),
        pa.table({}),
        {column.field_id: column.name for column in schema.fields},
        {alias: own.field_id for own in metadata.name_mapping() or () for alias in own.names if own.field_id},
        frozenset(c.name for c in schema.fields if c.initial_default is not None or c.field_id in identities),
    )


def _file(filesystem: fsspec.AbstractFileSystem, location: str, size: int) -> File:
    path = filesystem._strip_protocol(location)
    return File(FileRecord(shown_path(filesystem, path), size, "immutable"), filesystem, path, "", may_change=False)


@contextmanager
def _extra(extra: str, name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise DataError(
            f"{name} is a table of {extra.title()}, whose folder keeps deleted rows too. "
            f"To read it, install pgm-dask with the extra [{extra}]."
        ) from None
