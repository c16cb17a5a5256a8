"""Grids, bins, information and univariate distributions: arithmetic on counts."""
