"""MidBN: a tree for each column, cycles broken by mutual information, refinement by score, and parameters."""
