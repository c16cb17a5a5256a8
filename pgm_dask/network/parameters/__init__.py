"""Fits a CPD to each family of a graph."""
