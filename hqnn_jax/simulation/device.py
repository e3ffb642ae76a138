"""The PennyLane device `hqnn.jax`."""

from hqnn_jax.simulation.layer import GateLayer

__all__ = ["GateLayer"]
