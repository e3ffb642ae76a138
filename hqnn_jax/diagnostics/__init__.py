"""Checks of a circuit before it is trained."""

from hqnn_jax.diagnostics.agreement import selfcheck
from hqnn_jax.diagnostics.budget import plan
from hqnn_jax.diagnostics.environment import fingerprint
from hqnn_jax.diagnostics.faults import diagnose
from hqnn_jax.diagnostics.landscape import (
    effective_dimension,
    entangling_capability,
    expressibility,
    gradient_variance,
)
from hqnn_jax.models import circuit_summary
from hqnn_jax.models.summary import draw

__all__ = [
    "circuit_summary",
    "diagnose",
    "draw",
    "effective_dimension",
    "entangling_capability",
    "expressibility",
    "fingerprint",
    "gradient_variance",
    "plan",
    "selfcheck",
]
