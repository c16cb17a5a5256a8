"""Learns a network's bins and graph. Start at `midbn`."""
