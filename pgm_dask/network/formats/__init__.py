"""A network in the file formats of other programs. Start at `export` and `readers`."""
