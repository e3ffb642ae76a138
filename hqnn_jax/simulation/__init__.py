"""Exact simulation of a circuit, given as plain data, in plain JAX. `device` adapts it to PennyLane."""
