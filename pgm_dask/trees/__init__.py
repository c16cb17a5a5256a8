"""Decision trees for one column, and the grower that builds them from counts."""
