"""A weighted mixture of networks or of trees."""

from dataclasses import dataclass
from functools import cached_property

from pgm_dask.core.model_file import stored
from pgm_dask.core.schema import Schema, Training
from pgm_dask.inference.mixture import MixtureInference
from pgm_dask.models.joint import JointModel


@stored("mixture")
@dataclass(frozen=True, eq=False, repr=False)
class Mixture(JointModel):
    """Several `members`, with `weights` that sum to 1. Its answers are exact where theirs are, `most_probable` aside.

    >>> len(pgm.learn_jpt(penguins, ensemble=3).members)
    3
    """

    members: tuple[JointModel, ...]  # over one Schema
    weights: tuple[float, ...]
    _training: Training

    @property
    def _schema(self) -> Schema:
        return self.members[0]._schema

    @cached_property
    def _inference(self) -> MixtureInference:
        return MixtureInference(self._schema, [member._inference for member in self.members], self.weights)
