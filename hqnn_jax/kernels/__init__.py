"""Quantum kernels as pure JAX functions, and measures of a Gram matrix."""

from hqnn_jax.kernels.gram import (
    Concentration,
    alignment,
    bloch_vectors,
    concentration,
    favorable_labels,
    fidelity_kernel,
    geometric_difference,
    nearest_psd,
    projected_kernel,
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
