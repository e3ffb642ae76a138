"""The published credit-card fraud study."""

from hqnn_jax.experiments.designs.fraud.analysis import FraudAnalysis

LOADABLE = (FraudAnalysis,)
