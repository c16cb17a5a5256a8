"""Probabilities of cells under each kind of model, on plain arrays."""
