"""A grid search over circuits and recipes, which diagnoses each configuration before it trains."""
