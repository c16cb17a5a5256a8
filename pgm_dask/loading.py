"""Opens a model file. Importing a model's class is what lets the file rebuild it."""

from typing import Any

from pgm_dask.asking.mixture import Mixture
from pgm_dask.core.errors import ModelFileError
from pgm_dask.core.model_file import read_model
from pgm_dask.core.storage import Location, without_credentials
from pgm_dask.jpt.joint_probability_tree import JointProbabilityTree
from pgm_dask.network.bayesian_network import BayesianNetwork
from pgm_dask.network.dependency_network import DependencyNetwork


def load(path: Location, storage_options: dict[str, Any] | None = None) -> Any:
    """The model that `save` wrote to a path or URL. Opening a file runs no code from it.

    >>> pgm.learn_bn(penguins).save("penguins.pgm")
    >>> list(pgm.load("penguins.pgm").variables)[:2]
    ['species', 'island']
    """
    model = read_model(path, storage_options)
    if not isinstance(model, BayesianNetwork | DependencyNetwork | JointProbabilityTree | Mixture):
        raise ModelFileError(f"{without_credentials(path)} holds no model. Restore it from a copy, or learn it again.")
    return model
