"""Opens a model file. Importing a model's class is what lets the file rebuild it."""

from typing import Any

from pgm_dask.asking.mixture import Mixture
from pgm_dask.core.errors import ModelFileError
from pgm_dask.core.model_file import from_bytes
from pgm_dask.core.storage import Location, read_bytes, without_credentials
from pgm_dask.jpt.joint_probability_tree import JointProbabilityTree
from pgm_dask.migrations import MIGRATIONS
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.dependency_network import DependencyNetwork


def load(path: Location, storage_options: dict[str, Any] | None = None) -> Any:
    """The model that `save` wrote to a path or URL. Opening a file runs no code from it.

    Args:
        path: A path or URL.
        storage_options: Passed to fsspec.

    >>> pgm.learn_bn(penguins).save("penguins.pgm")
    >>> list(pgm.load("penguins.pgm").variables)[:2]
    ['species', 'island']
    """
    name = without_credentials(path)
    try:
        content = read_bytes(path, storage_options)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise ModelFileError(f"Cannot open the model {name}: {cause}. Check the path.") from error
    return model_in(content, name)


def model_in(content: bytes, name: str) -> Any:
    """From the bytes of a model file, of this format version or an earlier one."""
    model = from_bytes(content, name, MIGRATIONS)
    if not isinstance(model, BayesianNetwork | DependencyNetwork | JointProbabilityTree | Mixture):
        raise ModelFileError(f"{name} holds no model. Restore it from a copy, or learn it again.")
    return model
