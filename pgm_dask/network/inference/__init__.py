"""Probabilities in a network: `questions` one at a time, `rows` many at once."""
