"""The fitted models that users hold. They need no cluster and no data."""
