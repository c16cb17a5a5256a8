"""`pgm-dask serve`: a model's report with questions switched on, and the same answers as JSON."""
