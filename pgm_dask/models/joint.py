"""The questions that networks, trees and mixtures all answer."""

from typing import TYPE_CHECKING

from pgm_dask.inference.protocol import Inference
from pgm_dask.models.model import Model


class JointModel(Model):
    """A joint distribution. A subclass supplies `_inference`, as a cached property."""

    if TYPE_CHECKING:

        @property
        def _inference(self) -> Inference: ...
