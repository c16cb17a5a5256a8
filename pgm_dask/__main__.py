"""`python -m pgm_dask` is the `pgm-dask` command."""

from pgm_dask.cli import main

if __name__ == "__main__":
    main()
