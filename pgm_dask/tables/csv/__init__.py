"""Reads CSV and TSV as people save them."""
