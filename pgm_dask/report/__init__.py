"""One HTML file that shows what a model learned, and opens without a network."""

from pgm_dask.report.page import write_report

__all__ = ["write_report"]
