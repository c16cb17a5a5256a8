"""Compiled loops that count, search, eliminate and sample in networks."""
