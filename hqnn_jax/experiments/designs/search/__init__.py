"""A grid search over circuits and recipes, which diagnoses each configuration before it trains."""

from hqnn_jax.experiments.designs.search.analysis import Configuration, SearchTable

LOADABLE = (Configuration, SearchTable)
