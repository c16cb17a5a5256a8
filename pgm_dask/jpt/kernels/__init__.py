"""Compiled loops that split, count, smooth and score in joint probability trees."""
