"""Rounds of tasks, on Dask's threads or on a cluster whose health is watched.

Learners get a `Runner` from `connecting`, build `tasks` with it, and have it run them a round at a time.
"""
