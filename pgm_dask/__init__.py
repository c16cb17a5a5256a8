"""Bayesian networks and joint probability trees for large tables, on Dask.

>>> model = pgm.learn_bn(penguins)
>>> model.probability({"species": "Gentoo"}, given={"body_mass_g": pgm.between(5500, None)}) > 0.9
True
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgm_dask.core.errors import (
        ApproximationWarning,
        ClusterError,
        DataError,
        DataWarning,
        ImpossibleEvidence,
        ModelFileError,
        PgmError,
        QueryError,
        SettingsError,
    )
    from pgm_dask.core.ranges import between
    from pgm_dask.core.variables import Variable
    from pgm_dask.learn.jpt import learn_clusters, learn_jpt
    from pgm_dask.learn.network.bayesian import learn_bn
    from pgm_dask.learn.network.confidence import edge_confidence
    from pgm_dask.learn.network.dependency import learn_dn
    from pgm_dask.learn.network.information import mutual_information
    from pgm_dask.models.bayesian_network import BayesianNetwork
    from pgm_dask.models.dependency_network import DependencyNetwork
    from pgm_dask.models.joint_probability_tree import JointProbabilityTree
    from pgm_dask.models.loading import load
    from pgm_dask.models.mixture import Mixture
    from pgm_dask.report import write_report
    from pgm_dask.stats.distribution import Distribution

__version__ = "0.1.0"

__all__ = [
    "ApproximationWarning",
    "BayesianNetwork",
    "ClusterError",
    "DataError",
    "DataWarning",
    "DependencyNetwork",
    "Distribution",
    "ImpossibleEvidence",
    "JointProbabilityTree",
    "Mixture",
    "ModelFileError",
    "PgmError",
    "QueryError",
    "SettingsError",
    "Variable",
    "between",
    "edge_confidence",
    "learn_bn",
    "learn_clusters",
    "learn_dn",
    "learn_jpt",
    "load",
    "mutual_information",
    "write_report",
]

# Names load on first use, so that `--help` needs no pandas and a question needs no Dask.
_HOMES = {
    "write_report": "report",
    "learn_jpt": "learn.jpt",
    "learn_clusters": "learn.jpt",
    "JointProbabilityTree": "models.joint_probability_tree",
    "Distribution": "stats.distribution",
    "between": "core.ranges",
    "mutual_information": "learn.network.information",
    "edge_confidence": "learn.network.confidence",
    "learn_dn": "learn.network.dependency",
    "learn_bn": "learn.network.bayesian",
    "load": "models.loading",
    "Mixture": "models.mixture",
    "DependencyNetwork": "models.dependency_network",
    "BayesianNetwork": "models.bayesian_network",
    "Variable": "core.variables",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'core.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
