"""Errors, variables, events and the model file: the vocabulary of every other layer."""
