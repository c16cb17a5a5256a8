"""One input file in the version that was listed, and storage errors put in words. `listing` and `lakes` find files."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import fsspec
import pyarrow as pa

from pgm_dask.core.errors import DataError, PgmError
from pgm_dask.core.storage import http_status, is_local, without_credentials

RUN_AGAIN = "Run again when nothing is writing to the input."

_VERSION_KEYS = (
    *("ETag", "etag", "generation", "CRC"),
    *("mtime", "LastModified", "last_modified", "Last-Modified", "modificationTime", "modify", "created"),
)
_MOST_DOWNLOADED = 2**28  # bytes; a larger file is read in ranges, and its Last-Modified is trusted


@dataclass(frozen=True)
class FileRecord:
    path: str  # without credentials
    size: int
    version: str  # an ETag, a modification time or a hash; empty if the store tells none


@dataclass(frozen=True)
class File:
    record: FileRecord
    filesystem: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)  # as the filesystem knows it
    root: str = field(repr=False)  # the folder that the user named, or that holds the file that they named
    may_change: bool = True
    content: bytes | None = field(default=None, repr=False)  # if it was downloaded

    @classmethod
    def listed(cls, filesystem: fsspec.AbstractFileSystem, path: str, root: str, info: Mapping[str, Any]) -> "File":
        """A web server without ETags may give any date, or no size, so there only the bytes tell a version."""
        if is_web(filesystem) and (info["size"] is None or ("ETag" not in info and info["size"] <= _MOST_DOWNLOADED)):
            content = filesystem.cat_file(path)
            record = FileRecord(shown_path(filesystem, path), len(content), hashlib.sha256(content).hexdigest())
            return cls(record, filesystem, path, root, may_change=False, content=content)
        return cls(_record(filesystem, path, info), filesystem, path, root)

    @property
    def is_local(self) -> bool:
        return is_local(self.filesystem)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The listed version of the file. Whatever goes wrong inside becomes a DataError that names it."""
        try:
            with self._handle() as handle:
                yield handle
        except (PgmError, MemoryError):
            raise
        except Exception as error:  # each filesystem and decoder has exceptions of its own
            self.check_unchanged()
            remedy = "Grant access to it" if isinstance(error, PermissionError) else "Restore it or move it away"
            raise DataError(f"Cannot read {self.record.path} ({_cause(error)}). {remedy}.") from None
        self.check_unchanged()  # afterwards, so that a change during the read is noticed too

    def check_unchanged(self) -> None:
        if not self.may_change:
            return
        self.filesystem.invalidate_cache()
        with explained("reach", self.record.path):
            info = info_of(self.filesystem, self.path)
        if info is None:
            raise DataError(
                f"{self.record.path} was removed during the run, or a worker cannot see it. {RUN_AGAIN} "
                "On a cluster, every worker needs the files under the same path."
            )
        if _record(self.filesystem, self.path, info) != self.record:
            raise DataError(f"{self.record.path} changed during the run. {RUN_AGAIN}")

    def _handle(self) -> Any:
        if self.content is not None:
            return pa.BufferReader(self.content)
        if self.is_local:
            return pa.OSFile(self.path)
        return self.filesystem.open(self.path, cache_type="none")  # Arrow knows the ranges it needs


def is_web(filesystem: fsspec.AbstractFileSystem) -> bool:
    return bool(filesystem.protocol == ("http", "https"))


def info_of(filesystem: fsspec.AbstractFileSystem, path: str) -> dict[str, Any] | None:
    """None if there is no such file. fsspec says that of every failed web request, with the real failure as cause."""
    try:
        return dict(filesystem.info(path))
    except FileNotFoundError as error:
        if is_web(filesystem) and error.__cause__ and http_status(error.__cause__) not in ("HTTP 404", "HTTP 410"):
            raise error.__cause__ from None
        return None


def shown_path(filesystem: fsspec.AbstractFileSystem, path: str) -> str:
    return path if is_local(filesystem) else without_credentials(filesystem.unstrip_protocol(path))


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
        raise DataError(f"Cannot {verb} {shown} ({http_status(error) or cause}). {remedy}.") from None


def _record(filesystem: fsspec.AbstractFileSystem, path: str, info: Mapping[str, Any]) -> FileRecord:
    stamp = next((info[key] for key in _VERSION_KEYS if key in info), "")
    version = str(stamp.timestamp() if isinstance(stamp, datetime) else stamp).strip('"')  # `ls` and `info` may differ
    return FileRecord(shown_path(filesystem, path), info["size"], version)


def _cause(error: Exception) -> str:
    words = " ".join(map(without_credentials, str(error).split())).rstrip(".")
    return http_status(error) or words or type(error).__name__
