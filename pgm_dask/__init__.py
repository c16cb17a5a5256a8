"""Probabilistic models of large tables."""
