"""Files and frames in, as one Dask dataframe; folders of Parquet out.

`opening` turns whatever the user calls `data` into a `Source`, whose tiles `learning` codes. `writing` saves answers.
"""
