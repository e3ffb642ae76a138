"""Rows through a circuit, by way of a QNode."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.backend import (
    OWN_DEVICE,
    Backend,
    device_name,
    draws_from_key,
    is_simulator,
    qnode_method,
)
from hqnn_jax.circuits.circuit import AnyCircuit, batches_rows, operations
from hqnn_jax.circuits.noise import Noise, follows_angles, has_gate_noise, with_gate_noise
from hqnn_jax.circuits.readout.estimation import estimate
from hqnn_jax.circuits.readout.misreading import readings
from hqnn_jax.circuits.shift import shiftable, with_parameter_shift
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.bounded_jit import BoundedJit

_NOISY_DEVICES = (OWN_DEVICE, "default.mixed")


def noisy_operations(
    circuit: AnyCircuit, noise: Noise | None, x: Any, weights: Any, scales: Any = None, level: Any = None
) -> list[Operator]:
    """The operations that a device gets for `x`. `level` replaces the strength of the noise."""
    ops, noise = _operations(circuit, x, weights, scales), noise or Noise()
    return with_gate_noise(ops, noise, level, circuit.n_qubits) if has_gate_noise(noise, level) else ops


def _operations(circuit: AnyCircuit, x: Any, weights: Any, scales: Any) -> list[Operator]:
    uploads = [x] * circuit.n_uploads if scales is None else [x * scale for scale in scales]
    return operations(circuit, uploads, weights)


def takes_whole_batch(circuit: AnyCircuit, noise: Noise | None, x: Any, weights: Any, scales: Any) -> bool:
    """Whether the gates can have a batch axis. A channel cannot, so its strength must not follow the row."""
    if not batches_rows(circuit) or noise is None or noise.model is None:
        return batches_rows(circuit)
    return not follows_angles(_operations(circuit, x[0], weights, scales), noise, circuit.n_qubits)


@functools.partial(BoundedJit, static_argnums=(0, 1), inline=True)
def readouts(
    circuit: AnyCircuit,
    backend: Backend,
    x: jax.Array,
    weights: jax.Array,
    scales: jax.Array | None = None,
    level: Any = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """The readouts for each row of `x`: (batch, n_readouts)."""
    if not len(x):
        return jnp.zeros((0, circuit.n_readouts))
    if not draws_from_key(backend):
        key = None
    elif key is None:
        raise InputError('Shots are drawn from a key; pass rngs={"shots": jax.random.key(0)} to apply.')
    own, method = device_name(backend) == OWN_DEVICE, qnode_method(backend, circuit.n_qubits)
    # PennyLane's rule submits all shifts as one job, as hardware wants, but it cannot take a key.
    own_rule = method == "parameter-shift" and (key is not None or device_name(backend) in _NOISY_DEVICES)
    if own_rule:
        method = qnode_method(dataclasses.replace(backend, diff_method="best"), circuit.n_qubits)
    read = functools.partial(estimate, circuit, backend, method)

    def run(x: jax.Array, key: Any) -> jax.Array:
        ops = noisy_operations(circuit, backend.noise, x, weights, scales, level)
        check_channels(circuit, backend, ops)
        if own_rule:
            return with_parameter_shift(read, shiftable(ops, keep_layers=own), key, level)
        return read(ops if method == "backprop" else shiftable(ops), key, level)

    if (
        own
        and method == "backprop"
        and not own_rule
        and takes_whole_batch(circuit, backend.noise, x, weights, scales)
    ):
        return run(x, key)
    # Row by row, as not every device and not every gate takes a batch correctly.
    keys = None if key is None else jax.random.split(key, len(x))
    if method == "backprop":
        return jax.vmap(run)(x, keys)
    return jax.lax.map(lambda row: run(*row), (x, keys))


def check_channels(circuit: AnyCircuit, backend: Backend, ops: list[Operator]) -> None:
    """Some simulators would refuse a channel only in mid-run, from inside a callback."""
    ops = [*ops, *(op for reading in readings(circuit, backend.noise) for op in reading.ops)]
    name = device_name(backend)
    pure = is_simulator(backend) and name not in _NOISY_DEVICES
    if pure and any(isinstance(op, Channel) for op in ops):
        raise InputError(f"{name} cannot apply noise between gates; use {OWN_DEVICE!r} or 'default.mixed'.")
    if backend.diff_method == "hadamard" and any(isinstance(op, Channel) for op in ops):
        raise InputError("The Hadamard test is not offered under gate noise; use 'parameter-shift'.")
