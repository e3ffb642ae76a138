"""A hybrid against its control, in rounds, until the interval is narrow enough for an answer."""

from hqnn_jax.experiments.designs.decide.analysis import Decision

LOADABLE = (Decision,)
