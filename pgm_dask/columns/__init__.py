"""A column as cells: its kind, its grid, its bins, and the conditions and summaries that refer to them."""
