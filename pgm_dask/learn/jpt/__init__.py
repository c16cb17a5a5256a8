"""Learns joint probability trees, a file per step."""

from pgm_dask.learn.jpt.clusters import learn_clusters
from pgm_dask.learn.jpt.learner import learn_jpt

__all__ = ["learn_clusters", "learn_jpt"]
