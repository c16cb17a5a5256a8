"""Reads Parquet: `footers` first, from which `parquet_source` plans the tiles that `decoding` reads."""
