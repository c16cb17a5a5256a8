"""Whole small files, on disk or behind any fsspec URL."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Location = str | os.PathLike[str]


def without_credentials(location: Location) -> str:
    """A location as it may be shown or recorded."""
    text = os.fspath(location)
    user = r"[^/:@]*:(?!\d+/)[^@]*@|[^/]*@"  # a password may hold slashes; a port is no password
    return re.sub(rf"(?<=://)(?:{user})+|\?.*", "", text) if "://" in text else text


@contextmanager
def filesystem_of(location: Location, storage_options: dict[str, Any] | None) -> Iterator[tuple[Any, str]]:
    """The filesystem and the path on it. Each store has exceptions of its own; here they all become OSError."""
    import fsspec

    try:
        yield fsspec.url_to_fs(os.fspath(location), **(storage_options or {}))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # its text may quote credentials, unless it only names a package to install
        raise OSError(None, str(error) if isinstance(error, ImportError) else type(error).__name__) from None


def read_bytes(location: Location, storage_options: dict[str, Any] | None = None) -> bytes:
    with filesystem_of(location, storage_options) as (filesystem, path):
        return bytes(filesystem.cat_file(path))


def write_atomically(location: Location, data: bytes, storage_options: dict[str, Any] | None = None) -> None:
    """Readers see the earlier file or the whole new one, whenever the writer stops."""
    with filesystem_of(location, storage_options) as (filesystem, path):
        if "file" not in filesystem.protocol:
            filesystem.pipe_file(path, data)  # an object appears in a store only once it is whole
            return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
