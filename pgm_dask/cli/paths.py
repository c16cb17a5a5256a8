"""The model that a command opens and the file that it writes, both checked before the work, which may be long."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pgm_dask
from pgm_dask.cli import arguments
from pgm_dask.core.errors import QueryError, SettingsError
from pgm_dask.core.storage import filesystem_of, without_credentials

_JOINT = "a model from bn, jpt or clusters"
_NEEDS = {"export": "one Bayesian network", "assign": "one tree, from jpt or clusters"}


def load_for(command: str, method: str, path: str, storage: str | None) -> Any:
    """The model, if it is of a kind that has the method."""
    model = pgm_dask.load(path, arguments.storage(storage))
    if not hasattr(model, method):
        raise QueryError(
            f"{command} needs {_NEEDS.get(method, _JOINT)}, and {without_credentials(path)} is {model!r}. "
            "Learn one with pgm-dask learn."
        )
    return model


def require_writable(output: str, inputs: Iterable[str], storage: str | None) -> None:
    shown = without_credentials(output)
    if os.path.isdir(output) or not os.path.basename(output):
        raise SettingsError(f"-o names the folder {shown!r}. Name a file.")
    if os.path.realpath(output) in map(os.path.realpath, inputs):
        raise SettingsError(f"-o names {shown}, which is this command's input. Name another file.")
    if shown.lower().endswith((".parquet", ".csv", ".tsv")):  # as after `-o *.parquet`
        raise SettingsError(f"-o names {shown}, which looks like a table, and this command writes none. Rename it.")
    try:
        _try_writing_beside(output, arguments.storage(storage))
    except OSError as error:
        cause = error.strerror or error
        raise SettingsError(f"Cannot write {shown}: {cause}. Choose a file in a writable folder.") from None


def _try_writing_beside(output: str, storage_options: dict[str, Any] | None) -> None:
    with filesystem_of(output, storage_options) as (filesystem, path):
        if "file" in filesystem.protocol:
            tempfile.TemporaryFile(dir=next(folder for folder in Path(path).parents if folder.exists())).close()
            return
        probe = posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.draft")
        filesystem.pipe_file(probe, b"")
        with suppress(PermissionError):  # the command itself needs no right to delete
            filesystem.rm_file(probe)
