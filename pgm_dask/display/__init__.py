"""Pictures of models and distributions, for notebooks, `plot` and reports. Imported only when one is wanted."""
