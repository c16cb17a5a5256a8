"""Compiled loops over one column's values and histograms."""
