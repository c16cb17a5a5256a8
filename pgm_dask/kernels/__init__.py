"""Compiled loops over coded rows. The only numba; every kernel releases the GIL."""
