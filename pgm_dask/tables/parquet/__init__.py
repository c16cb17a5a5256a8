"""Reads Parquet: footers on the driver, row groups in tasks."""
