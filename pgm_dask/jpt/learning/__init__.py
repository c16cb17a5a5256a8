"""Grows a joint probability tree, sizes it and fits its leaves. Start at `growth`."""
