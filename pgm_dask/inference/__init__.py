"""Probabilities of cells, for each kind of model. Values, frames and warnings are the business of `models`.

protocol      what every kind computes
joint_tree    a joint probability tree; leaf_rows for many rows
network       a Bayesian network, one question at a time: factors, ordering, then elimination, within limits;
              ranking for the k best; drawing for samples
network_rows  the same for many rows: routed where they are complete, else eliminated row by row
particles     either of those by sampling, past the limits
dependency    a dependency network
mixture       weighted members of any one kind
"""
