"""Whole small files, on disk or behind any fsspec URL."""

import os
import re
import uuid
from pathlib import Path
from typing import Any

Location = str | os.PathLike[str]


def without_credentials(location: Location) -> str:
    """A location as it may be shown or recorded."""
    text = os.fspath(location)
    user = r"[^/:@]*:(?!\d+/)[^@]*@|[^/]*@"  # a password may hold slashes; a port is no password
    return re.sub(rf"(?<=://)(?:{user})+|\?.*", "", text) if "://" in text else text


def read_bytes(location: Location, storage_options: dict[str, Any] | None = None) -> bytes:
    import fsspec

    filesystem, path = fsspec.url_to_fs(os.fspath(location), **(storage_options or {}))
    return bytes(filesystem.cat_file(path))


def write_atomically(location: Location, data: bytes, storage_options: dict[str, Any] | None = None) -> None:
    """Readers see the earlier file or the whole new one, whenever the writer stops."""
    import fsspec

    filesystem, path = fsspec.url_to_fs(os.fspath(location), **(storage_options or {}))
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
