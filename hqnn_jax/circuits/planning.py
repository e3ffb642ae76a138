"""What running a circuit will take, found without compiling it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.backend import (
    OWN_DEVICE,
    Backend,
    device_name,
    is_simulator,
    open_device,
    qnode_method,
)
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import check_channels, noisy_operations, readouts, takes_whole_batch
from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.inert.probe import generic_point
from hqnn_jax.circuits.readout.estimation import measured_words
from hqnn_jax.circuits.readout.misreading import Reading, readings
from hqnn_jax.circuits.readout.observables import (
    basis_change,
    commuting_groups,
    expectations,
    wires_of,
    words_of,
)
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.planner import MEMORY_LIMIT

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
        _reading_plan(reading, circuit.n_qubits, backend, [*ops, *reading.ops])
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
    n_amplitudes = (4 if mixed else 2) ** circuit.n_qubits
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
