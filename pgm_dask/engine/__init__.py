"""Reading, coded blocks, rounds of tasks and batch jobs. The only Dask."""
