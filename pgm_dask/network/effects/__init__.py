"""The effect of a treatment on an outcome, adjusted for confounders. Start at `effect`."""
