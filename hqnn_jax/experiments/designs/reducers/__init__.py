"""The study of reducers before a VQC."""

from hqnn_jax.experiments.designs.reducers.analysis import ReducerAnalysis

LOADABLE = (ReducerAnalysis,)
