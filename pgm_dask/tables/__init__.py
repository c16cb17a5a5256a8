"""Files and frames in, as one Dask dataframe; folders of Parquet out. Start at `opening`."""
