"""The record that a learner leaves in every model, whatever its kind."""

from dataclasses import dataclass, field
from typing import Any

from pgm_dask.core.model_file import stored


@stored("training")
@dataclass(frozen=True, eq=False)
class Training:
    """How a model was learned."""

    settings: dict[str, Any]  # the learner's options, as plain values
    chosen: dict[str, Any] = field(default_factory=dict)  # sizes and smoothing that the data decided
    notes: tuple[str, ...] = ()  # sentences on anything given up along the way
