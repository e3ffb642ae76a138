"""A trained circuit, for use outside this package: as a QNode, or as OpenQASM."""

from hqnn_jax.export.openqasm import circuit_angles, to_openqasm
from hqnn_jax.export.qnode import as_qnode, circuit_inputs

__all__ = ["as_qnode", "circuit_angles", "circuit_inputs", "to_openqasm"]
