"""Soft evidence: an uncertain observation, as how likely it would be under each value of a variable."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_dask.columns.events import Event, LabelEvent, LineEvent
from pgm_dask.core.errors import QueryError


@dataclass(frozen=True, repr=False)
class Likelihood:
    weights: tuple[tuple[Any, float], ...]  # (condition, weight)

    def __repr__(self) -> str:
        return f"likelihood({dict(self.weights)!r})"


def likelihood(weights: Mapping[Any, float]) -> Likelihood:
    """Soft evidence, for `given`: the chance of what was observed, under each value that the variable may have.

    Args:
        weights: By value, range or frozenset of values. Only their ratios matter. A value that is not named gets 0.

    >>> glimpse = {"sex": pgm.likelihood({"male": 0.9, "female": 0.1})}
    >>> round(pgm.learn_bn(penguins).probability({"sex": "male"}, given=glimpse), 1)
    0.9
    """
    if not hasattr(weights, "items"):
        raise QueryError(f"likelihood takes a dict from values to numbers, not {weights!r}.")
    pairs = tuple(weights.items())
    check_weights([weight for _, weight in pairs])
    return Likelihood(pairs)


def check_weights(weights: Sequence[Any]) -> None:
    for weight in weights:
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise QueryError(f"A likelihood must be a finite number, at least 0, not {weight!r}.")
    if not any(weights):
        raise QueryError("A likelihood must be above 0 for some value.")


def soft_event(events: Sequence[Event], weights: Sequence[float]) -> Event:
    """From events on one variable that share no value."""
    first, scaled = events[0], (np.array(weights, float) / max(weights)).tolist()
    shared = QueryError(f"The likelihood of {first.variable.name!r} names some value twice. Give each one weight.")
    if isinstance(first, LabelEvent):
        allowed = np.array([event.weights for event in events])
        if allowed.sum(axis=0).max() > 1:
            raise shared
        return LabelEvent(first.variable, scaled @ allowed > 0, likelihoods=scaled @ allowed)
    lines = [(event, weight) for event, weight in zip(events, scaled, strict=True) if isinstance(event, LineEvent)]
    parts = sorted((interval, weight) for event, weight in lines for interval in event.intervals)
    if any(b[0] <= a[1] for (a, _), (b, _) in pairwise(parts)) or sum(event.none for event, _ in lines) > 1:
        raise shared
    if any(low == high and not LineEvent(first.variable, ((low, high),)).weights.any() for (low, high), _ in parts):
        raise QueryError(f"The likelihood of {first.variable.name!r} names a value that has no mass. Give ranges.")
    none = sum(weight * event.none for event, weight in lines)
    return LineEvent(first.variable, tuple(part for part, _ in parts), none, likelihoods=tuple(w for _, w in parts))
