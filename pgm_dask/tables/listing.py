"""Which files a path, URL or pattern means, and whether they are still the same."""

import glob
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from pgm_dask.core.errors import DataError, DataWarning, PgmError
from pgm_dask.core.storage import without_credentials

_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "modify", "created")
_PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_DELIMITED_NAME = re.compile(r"\.(csv|tsv)(\.\w{2,4})?$", re.IGNORECASE)
_STILL = "Run again when nothing is writing to the input."


@dataclass(frozen=True)
class FileRecord:
    path: str  # without credentials
    size: int
    version: str  # an ETag or a modification time


@dataclass(frozen=True)
class File:
    record: FileRecord
    filesystem: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)  # as the filesystem knows it
    root: str = field(repr=False)  # the folder that the user named, or that holds the file that they named

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The listed version of the file. Whatever goes wrong inside becomes a DataError that names it."""
        try:
            with pa.OSFile(self.path) if self.is_local else self._open_remote() as handle:
                yield handle
        except (PgmError, MemoryError):
            raise
        except Exception as error:  # each filesystem and decoder has exceptions of its own
            self.check_unchanged()
            remedy = "Grant access to it" if isinstance(error, PermissionError) else "Restore it or move it away"
            raise DataError(f"Cannot read {self.record.path} ({_cause(error)}). {remedy}.") from None
        self.check_unchanged()  # afterwards, so that a change during the read is noticed too

    def check_unchanged(self) -> None:
        self.filesystem.invalidate_cache()
        with explained("reach", self.record.path):
            try:
                now = _record(self.filesystem, self.path, self.filesystem.info(self.path))
            except FileNotFoundError:
                raise DataError(
                    f"{self.record.path} was removed during the run, or a worker cannot see it. {_STILL} "
                    "On a cluster, every worker needs the files under the same path."
                ) from None
        if now != self.record:
            raise DataError(f"{self.record.path} changed during the run. {_STILL}")

    def _open_remote(self) -> Any:
        return self.filesystem.open(self.path, cache_type="none")  # Arrow knows the ranges it needs


class Listing:
    """The data files under some URLs, sorted by path, each once."""

    def __init__(self, urls: Sequence[str], storage_options: Mapping[str, Any]) -> None:
        self._urls, self._options = urls, storage_options
        self.name = without_credentials(urls[0]) + (f" and {len(urls) - 1} more" if len(urls) > 1 else "")
        self._formats: dict[FileRecord, str | None] = {}
        formats = self._find()
        parquet = [file for file, kind in formats if kind == "parquet"]
        delimited = [file for file, kind in formats if kind == "delimited"]
        others = [file.record.path for file, kind in formats if kind is None]
        if parquet and delimited:
            raise DataError(
                f"{self.name} holds both Parquet ({parquet[0].record.path}) and CSV ({delimited[0].record.path}). "
                "Choose one with a pattern such as 'folder/*.parquet'."
            )
        self.files, self.is_parquet = parquet or delimited, bool(parquet)
        shown = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        if not self.files:
            found = f" Empty, or of another format: {shown}." if others else ""
            raise DataError(f"There is no Parquet or CSV data in {self.name}.{found} Check the path.")
        if others:
            warnings.warn(f"Left out, as empty or neither Parquet nor CSV: {shown}.", DataWarning, stacklevel=2)

    def list_again(self) -> list[File]:
        return [file for file, kind in self._find(again=True) if kind]

    def _find(self, *, again: bool = False) -> list[tuple[File, str | None]]:
        """Each file with its format."""
        found = {}
        for url in self._urls:
            with explained("reach", url):
                filesystem, path = fsspec.url_to_fs(url, **self._options)
                filesystem.invalidate_cache()
                root, entries = _expand(filesystem, path)
            if root is None:
                if again:
                    continue
                raise DataError(f"There is no file or folder {without_credentials(url)}. Check the path.")
            for name, info in entries.items():
                file = File(_record(filesystem, name, info), filesystem, name, root)
                below = name[len(root) :].strip("/").split("/")
                if "_delta_log" in below[:-1]:
                    raise DataError(
                        f"{without_credentials(url)} is a Delta table, whose folder also keeps deleted rows. "
                        "Read it with a Delta library and pass the dataframe or its list of files."
                    )
                if name == path or not any(map(_is_leftover, below)):
                    if file.record not in self._formats:
                        self._formats[file.record] = _format(file, named=name == path)
                    found[file.record.path, name] = file, self._formats[file.record]
        return [found[path] for path in sorted(found)]


def require_same(before: Sequence[File], now: Sequence[File]) -> None:
    if differing := {file.record for file in before} ^ {file.record for file in now}:
        path = min(record.path for record in differing)
        was_there, is_there = (any(file.record.path == path for file in files) for files in (before, now))
        event = "changed" if was_there and is_there else "was removed" if was_there else "was added"
        raise DataError(f"{path} {event} during the run. {_STILL}")


def _expand(filesystem: fsspec.AbstractFileSystem, path: str) -> tuple[str | None, dict[str, Any]]:
    """The root folder and the files. A path that exists is taken literally, whatever brackets it holds."""
    try:
        info = filesystem.info(path)
    except FileNotFoundError:
        if not glob.has_magic(path) or not (matches := filesystem.glob(path, detail=True)):
            return None, {}
        return posixpath.dirname(re.split(r"[*?\[]", path)[0]), _files_in(filesystem, matches)
    return path if info["type"] == "directory" else posixpath.dirname(path), _files_in(filesystem, {path: info})


def _files_in(filesystem: fsspec.AbstractFileSystem, entries: Mapping[str, Any]) -> dict[str, Any]:
    files = {}
    for name, listed in entries.items():
        info = filesystem.info(name) if listed.get("islink") else listed  # a listing describes the link itself
        if info["type"] != "directory":
            files[name] = info
        elif not name.endswith("/"):
            files |= _files_in(filesystem, filesystem.find(name, detail=True))
    return {name: info for name, info in files.items() if not name.endswith("/")}  # an object store's folder markers


def _is_leftover(name: str) -> bool:
    """Spark and Hadoop keep what is not data under such names: _SUCCESS, _temporary/, .part-0.crc."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _format(file: File, *, named: bool) -> str | None:
    if file.record.size == 0:
        return None
    if _PARQUET_NAME.search(file.record.path):
        return "parquet"
    if _DELIMITED_NAME.search(file.record.path):
        return "delimited"
    with file.open() as handle:
        start = handle.read(4)
    return "parquet" if start in (b"PAR1", b"PARE") else "delimited" if named else None


def _record(filesystem: fsspec.AbstractFileSystem, path: str, info: Mapping[str, Any]) -> FileRecord:
    stamp = next((info[key] for key in _VERSION_KEYS if key in info), "")
    version = str(stamp.timestamp() if isinstance(stamp, datetime) else stamp).strip('"')  # `ls` and `info` may differ
    return FileRecord(shown_path(filesystem, path), info["size"], version)


def shown_path(filesystem: fsspec.AbstractFileSystem, path: str) -> str:
    return path if isinstance(filesystem, LocalFileSystem) else without_credentials(filesystem.unstrip_protocol(path))


@contextmanager
def explained(verb: str, url: str) -> Iterator[None]:
    """A filesystem's exceptions, which are of many classes and may quote a URL, as one DataError."""
    try:
        yield
    except (PgmError, MemoryError):
        raise
    except Exception as error:
        remedy = "Install that package" if isinstance(error, ImportError) else "Check the path and the access to it"
        shown = without_credentials(url)
        cause = _cause(error) if shown == url else type(error).__name__  # its text may quote any part of the URL
        raise DataError(f"Cannot {verb} {shown} ({cause}). {remedy}.") from None


def _cause(error: Exception) -> str:
    return " ".join(map(without_credentials, str(error).split())).rstrip(".") or type(error).__name__
