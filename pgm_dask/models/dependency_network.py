"""The dependency network."""

from dataclasses import dataclass

from pgm_dask.core.model_file import stored
from pgm_dask.core.schema import Schema, Training
from pgm_dask.models.model import Model
from pgm_dask.trees.network import Network


@stored("dependency_network")
@dataclass(frozen=True, eq=False, repr=False)
class DependencyNetwork(Model):
    _network: Network
    _training: Training

    @property
    def _schema(self) -> Schema:
        return self._network.schema
