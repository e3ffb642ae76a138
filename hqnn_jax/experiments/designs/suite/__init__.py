"""Three quantum models against their controls, on twenty public imbalanced tables."""

from hqnn_jax.experiments.designs.suite.analysis import SuiteAnalysis

LOADABLE = (SuiteAnalysis,)
