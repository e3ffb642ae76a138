"""Quantum kernels as pure JAX functions, and measures of a Gram matrix."""

from hqnn_jax.kernels.gram import bloch_vectors, fidelity_kernel, projected_kernel
from hqnn_jax.kernels.measures import (
    Concentration,
    alignment,
    concentration,
    favorable_labels,
    geometric_difference,
    nearest_psd,
)

__all__ = [
    "Concentration",
    "alignment",
    "bloch_vectors",
    "concentration",
    "favorable_labels",
    "fidelity_kernel",
    "geometric_difference",
    "nearest_psd",
    "projected_kernel",
]
