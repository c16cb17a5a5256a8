"""The Bayesian network."""

from dataclasses import dataclass

from pgm_dask.core.model_file import stored
from pgm_dask.core.schema import Schema, Training
from pgm_dask.models.joint import JointModel
from pgm_dask.trees.network import DeletedEdge, Network


@stored("bayesian_network")
@dataclass(frozen=True, eq=False, repr=False)
class BayesianNetwork(JointModel):
    _network: Network
    _training: Training
    _deleted: tuple[DeletedEdge, ...]
    _reversible: tuple[tuple[int, int], ...]  # (parent, child) edges whose direction the data does not fix

    @property
    def _schema(self) -> Schema:
        return self._network.schema
