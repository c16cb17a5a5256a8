"""Rounds of tasks, on Dask's threads or on a cluster whose health is watched."""
