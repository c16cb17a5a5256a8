"""A weighted mixture of networks or of trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.mixture_inference import MixtureInference
from pgm_dask.asking.training import Training
from pgm_dask.columns.schema import Schema
from pgm_dask.core.model_file import stored
from pgm_dask.core.words import counted

if TYPE_CHECKING:
    from pgm_dask.drawing.picture import Picture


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

    @property
    def _title(self) -> str:
        return f"{self.members[0]._title} mixture"

    @property
    def _size(self) -> str:
        return counted(len(self.members), "member")

    def _picture(self, target: int | None) -> "Picture":
        picture = self.members[0]._picture(target)
        return replace(picture, caption=f"The first of {self._size}. {picture.caption}".strip())
