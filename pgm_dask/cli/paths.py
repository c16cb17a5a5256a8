"""The model that a command opens and the file that it writes, both checked before the work, which may be long."""

import os
from collections.abc import Iterable
from typing import Any

import pgm_dask
from pgm_dask.cli import arguments
from pgm_dask.core.errors import QueryError, SettingsError
from pgm_dask.core.storage import rehearse_writing, without_credentials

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
        rehearse_writing(output, arguments.storage(storage))
    except OSError as error:
        cause = error.strerror or error
        raise SettingsError(f"Cannot write {shown}: {cause}. Choose a file in a writable folder.") from None
