"""Reading, coded blocks, rounds of tasks and batch jobs. The only Dask.

Rows come in:    reading/ and frames, then survey (with compact), coding (with packing), table
Tasks run:       tasks, runner (threads), cluster (with health), connecting, progress
Rows go out:     batch, holdout, writing (with drafts)
"""
