"""A weighted mixture of networks or of trees."""

from dataclasses import dataclass

from pgm_dask.core.model_file import stored
from pgm_dask.core.schema import Schema, Training
from pgm_dask.models.joint import JointModel


@stored("mixture")
@dataclass(frozen=True, eq=False, repr=False)
class Mixture(JointModel):
    members: tuple[JointModel, ...]
    weights: tuple[float, ...]
    _training: Training

    @property
    def _schema(self) -> Schema:
        return self.members[0]._schema
