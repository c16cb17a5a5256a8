"""An output folder that is replaced whole or not at all: a hidden draft beside it takes its place once finished."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from pgm_dask.core.errors import DataError
from pgm_dask.core.storage import Location, without_credentials
from pgm_dask.tables.listing import explained, shown_path

_SIGNATURE = "_written_by_pgm_dask"  # readers skip names that start with an underscore
_BARRIER = "incomplete.parquet"  # not Parquet, so that reading a folder in mid-replacement fails
_OURS = re.compile(rf"part-\d+\.parquet|{_SIGNATURE}|{_BARRIER}|\.DS_Store")
_REQUESTS_AT_ONCE = 32


@dataclass(frozen=True)
class Folder:
    url: str = field(repr=False)  # of the output
    filesystem: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)

    @property
    def name(self) -> str:
        return without_credentials(self.url)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def writing(self) -> AbstractContextManager[None]:
        return explained("write", self.url)

    def names(self) -> set[str]:
        self.filesystem.invalidate_cache()
        entries = self.filesystem.ls(self.path, detail=False) if self.filesystem.isdir(self.path) else []
        return {posixpath.basename(entry.rstrip("/")) for entry in entries if entry.rstrip("/") != self.path}

    def delete(self, names: set[str]) -> None:
        """File by file: a filesystem's `rm` would take brackets in the path as a pattern."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(self.filesystem.rm_file, [self / name for name in names]))

    def discard(self) -> None:
        with suppress(OSError):  # a hidden leftover must not mask the job's own outcome
            self.delete(self.names())
            self.filesystem.rmdir(self.path)

    def hidden_sibling(self) -> "Folder":
        return replace(self, path=posixpath.join(posixpath.dirname(self.path), f".{uuid.uuid4().hex}.draft"))


@contextmanager
def replacing(url: Location, storage_options: dict[str, Any] | None, inputs: Sequence[str]) -> Iterator[Folder]:
    """Gives a draft to fill with `part-N.parquet`, and puts it at `url` if the block ends without an exception."""
    url = os.fspath(url)
    with explained("write", url):
        output = Folder(url, *fsspec.url_to_fs(url, **(storage_options or {})))
        output = replace(output, path=os.path.realpath(output.path) if output.is_local else output.path.rstrip("/"))
        _require_replaceable(output, inputs)
        draft = output.hidden_sibling()
        if draft.is_local:  # on an object store this could create a mistyped bucket
            os.makedirs(draft.path)
    try:
        with draft.writing():
            draft.filesystem.pipe_file(draft / _SIGNATURE, b"")
        yield draft
        with output.writing():
            _require_replaceable(output, inputs)  # the job may have taken hours
            (_swap_folders if output.is_local else _copy_objects)(draft, output)
    finally:
        draft.discard()


def _require_replaceable(output: Folder, inputs: Sequence[str]) -> None:
    remedy = "Choose another output path."
    if "/" not in output.path or (output.is_local and os.path.ismount(output.path)):
        raise DataError(f"{output.name} is the top of a bucket or a disk. Name a folder inside it.")
    names = output.names()
    if output.filesystem.isfile(output.path):
        raise DataError(f"{output.name} is an existing file, and the output is a folder. Remove it or choose another.")
    if foreign := sorted(name for name in names if _SIGNATURE not in names or not _OURS.fullmatch(name)):
        raise DataError(f"{output.name} holds {foreign[0]!r}, which pgm-dask did not write, so it is kept. {remedy}")
    inside = shown_path(output.filesystem, output / "").rstrip("/") + "/"
    if names and any((os.path.realpath(path) if output.is_local else path).startswith(inside) for path in inputs):
        raise DataError(f"{output.name} holds this job's own input. {remedy}")


def _swap_folders(draft: Folder, output: Folder) -> None:
    earlier = output.hidden_sibling()
    try:
        with suppress(FileNotFoundError):
            os.rename(output.path, earlier.path)
        os.rename(draft.path, output.path)
    except BaseException:
        with suppress(OSError):
            os.rename(earlier.path, output.path)
        raise
    earlier.discard()


def _copy_objects(draft: Folder, output: Folder) -> None:
    """An object store cannot rename a folder, so a barrier stands in it for as long as old and new are mixed."""
    filesystem, names = output.filesystem, draft.names()
    filesystem.pipe_file(output / _SIGNATURE, b"")
    filesystem.pipe_file(output / _BARRIER, b"pgm-dask did not finish replacing this folder. Run the job again.\n")
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(lambda name: filesystem.cp_file(draft / name, output / name), names))
    output.delete(output.names() - names - {_BARRIER})
    output.delete({_BARRIER})
