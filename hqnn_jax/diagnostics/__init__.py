"""Checks of a circuit before it is trained."""

from hqnn_jax.diagnostics.environment import fingerprint

__all__ = ["fingerprint"]
