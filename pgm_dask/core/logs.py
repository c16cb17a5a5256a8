"""Arithmetic on logarithms of probabilities, where zero is -inf and draws no warning."""

import numpy as np

from pgm_dask.core.arrays import Floats

_SMALL = 256  # entries; below this one slow NumPy call beats five quick ones


def log_sum(logs: Floats) -> Floats:
    """log(sum(exp)) over the first axis."""
    if logs.size <= _SMALL:
        return np.logaddexp.reduce(logs, axis=0)  # type: ignore[no-any-return]
    top = np.maximum(logs.max(axis=0), np.finfo(float).min)
    scaled = logs - top
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(scaled, out=scaled).sum(axis=0)) + top)


def log_max(logs: Floats) -> Floats:
    return np.asarray(logs.max(axis=0))


def from_logs(logs: Floats) -> Floats:
    """Distributions along the last axis; zeros where there is no weight at all."""
    weights = np.exp(logs - np.maximum(logs.max(axis=-1, keepdims=True), np.finfo(float).min))
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1))


def log(weights: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(weights)


def log_softmax(logits: Floats) -> Floats:
    """Log-probabilities along the last axis, from finite logs that lack a constant."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
