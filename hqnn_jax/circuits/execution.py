"""Rows through a circuit, and what that will take, found without compiling it."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.backend import (
    OWN_DEVICE,
    Backend,
    device_name,
    draws_from_key,
    is_simulator,
    open_device,
    qnode_method,
)
from hqnn_jax.circuits.circuit import AnyCircuit, batches_rows, loads_amplitudes, operations
from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.inert import generic_point
from hqnn_jax.circuits.noise import Noise, follows_angles, has_gate_noise, with_gate_noise
from hqnn_jax.circuits.noise_rules import model_digest
from hqnn_jax.circuits.observables import basis_change, commuting_groups, expectations, wires_of, words_of
from hqnn_jax.circuits.readout import Reading, estimate, measured_words, readings
from hqnn_jax.circuits.routing import count_wires, on_processor
from hqnn_jax.circuits.shift import shiftable, with_parameter_shift
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.simulation.planner import MEMORY_LIMIT

_NOISY_DEVICES = (OWN_DEVICE, "default.mixed")


def noisy_operations(
    circuit: AnyCircuit, noise: Noise | None, x: Any, weights: Any, scales: Any = None, level: Any = None
) -> list[Operator]:
    """The operations that a device gets for `x`. `level` replaces the strength of the noise."""
    check_unchanged(circuit, noise)
    ops, noise = _operations(circuit, noise, x, weights, scales), noise or Noise()
    if noise.processor is not None:
        ops = on_processor(noise.processor, circuit, ops)
    return with_gate_noise(ops, noise, level, circuit) if has_gate_noise(noise, level) else ops


def check_unchanged(circuit: AnyCircuit, noise: Noise | None) -> None:
    """Raise if the user's code no longer does what it did when the circuit and the noise were built."""
    circuit.trace.check(circuit.traced, "This circuit")
    if noise is not None:
        noise.trace.check(lambda: model_digest(noise.model), "This noise model")


def _operations(
    circuit: AnyCircuit, noise: Noise | None, x: Any, weights: Any, scales: Any
) -> list[Operator]:
    uploads = [x] * circuit.n_uploads if scales is None else [x * scale for scale in scales]
    return operations(circuit, uploads, weights, open_pairs=noise is not None and noise.model is not None)


def takes_whole_batch(circuit: AnyCircuit, noise: Noise | None, x: Any, weights: Any, scales: Any) -> bool:
    """Whether the gates can have a batch axis. A channel cannot, so its strength must not follow the row."""
    if noise is not None and noise.processor is not None and loads_amplitudes(circuit):
        return False
    if not batches_rows(circuit) or noise is None or noise.model is None:
        return batches_rows(circuit)
    return not follows_angles(_operations(circuit, noise, x[0], weights, scales), noise, circuit)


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


# For each gate and amplitude under backprop, from the timings of default.qubit in tests/benchmarks/speed.py.
_DENSE_NANOSECONDS = 7


class RunPlan(NamedTuple):
    """The engine and estimated memory of a training step; None and 0 on a device that is not known.

    `nanoseconds` estimates the time of one row in that step, and is None on a device outside JAX.
    """

    device: str
    engine: str | None
    memory_bytes: int
    nanoseconds: float | None = None


def plan_run(circuit: AnyCircuit, backend: Backend, n_inputs: int, rows: int) -> RunPlan:
    """The plan for a batch of `rows`. Raises `InputError` if the backend cannot run it."""
    return _plan_run(circuit, backend, n_inputs, rows, jnp.result_type(float).itemsize)


@functools.lru_cache(maxsize=256)
def _plan_run(circuit: AnyCircuit, backend: Backend, n_inputs: int, rows: int, itemsize: int) -> RunPlan:
    x, weights = (jax.ShapeDtypeStruct(s, float) for s in [(rows, n_inputs), circuit.weight_shape])
    if device_name(backend) == OWN_DEVICE:
        plans: list[RunPlan] = []
        jax.eval_shape(lambda *arrays: plans.append(_own_plan(circuit, backend, *arrays)), x, weights)
        return plans[0]
    plan = _dense_plan(circuit, backend, n_inputs, rows, itemsize)
    jax.eval_shape(
        lambda x, weights: readouts(circuit, backend, x, weights, key=jax.random.key(0)), x, weights
    )
    return plan


def _own_plan(circuit: AnyCircuit, backend: Backend, x: Any, weights: Any) -> RunPlan:
    scales = jnp.ones((circuit.n_uploads, x.shape[-1])) if circuit.input_scales else None
    # Under `jax.vmap` the device sees one row, so it cannot split a batch that is too large.
    whole = backend.diff_method != "parameter-shift" and takes_whole_batch(
        circuit, backend.noise, x, weights, scales
    )
    ops = noisy_operations(circuit, backend.noise, x if whole else x[0], weights, scales)
    check_channels(circuit, backend, ops)
    plans = [
        _reading_plan(reading, count_wires(circuit, backend.noise), backend, [*ops, *reading.ops])
        for reading in readings(circuit, backend.noise)
    ]
    memory = sum(plan.memory_bytes for plan in plans)
    if not whole:
        memory = _checked(memory * len(x), OWN_DEVICE, "use a smaller batch or fewer qubits")
    nanoseconds = sum(plan.nanoseconds or 0 for plan in plans)
    if backend.diff_method == "parameter-shift":
        # An angle takes two runs without a gradient, and three of those cost as much as one with it.
        nanoseconds *= 2 * (weights.size + x.shape[-1]) / 3
    return max(plans, key=lambda plan: plan.memory_bytes)._replace(
        memory_bytes=memory, nanoseconds=nanoseconds
    )


def _reading_plan(reading: Reading, n_qubits: int, backend: Backend, ops: list[Operator]) -> RunPlan:
    device = open_device(backend, n_qubits)
    plan = device.plan(qml.tape.QuantumScript(ops, expectations(measured_words(reading))))
    memory = plan.memory_bytes
    sampled = [] if backend.shots is None else commuting_groups(words_of(reading.observables))
    for group in (group for group in sampled if len(group) > 1):
        turned, wires = [*ops, *basis_change(group)], wires_of(group)
        try:
            memory += device.plan(qml.tape.QuantumScript(turned, [qml.probs(wires)])).memory_bytes
        except InputError as error:
            raise InputError(
                f"Shots on {len(wires)} wires need all 2^{len(wires)} joint probabilities; use "
                f"readout='first' or no shots. {error}"
            ) from error
    return RunPlan(OWN_DEVICE, plan.engine, memory, plan.nanoseconds)


def _dense_plan(circuit: AnyCircuit, backend: Backend, n_inputs: int, rows: int, itemsize: int) -> RunPlan:
    """PennyLane's simulators hold the whole state, and backprop keeps it for each gate and row."""
    name = device_name(backend)
    if not is_simulator(backend) or name in ("default.tensor", "lightning.tensor", "default.clifford"):
        return RunPlan(name, None, 0)
    mixed = name == "default.mixed"
    n_amplitudes = (4 if mixed else 2) ** count_wires(circuit, backend.noise)
    memory, nanoseconds = n_amplitudes * 2 * itemsize, None
    remedy = f"use fewer qubits or a smaller batch, or the device {OWN_DEVICE!r}"
    _checked(memory, name, remedy)
    if qnode_method(backend, circuit.n_qubits) == "backprop":
        uploads, weights = generic_point(circuit, n_inputs, seed=0)
        n_gates = len(expanded(noisy_operations(circuit, backend.noise, uploads[0], weights), is_gate))
        memory, nanoseconds = memory * rows * n_gates, _DENSE_NANOSECONDS * n_amplitudes * n_gates
    return RunPlan(name, "mixed" if mixed else "statevector", _checked(memory, name, remedy), nanoseconds)


def _checked(memory: int, name: str, remedy: str) -> int:
    if memory > MEMORY_LIMIT:
        raise InputError(
            f"A training step on {name} would need about {memory >> 30:,} GiB, and the limit is "
            f"{MEMORY_LIMIT >> 30} GiB; {remedy}."
        )
    return memory
