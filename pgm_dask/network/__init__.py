"""Bayesian and dependency networks. Start at `learn_bn` for learning, and at `network` for what is learned."""
