"""Relearning and publishing on a schedule. Start at `running`."""
