"""A circuit on a named device, against Qiskit Aer and PennyLane's own simulators."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from qiskit_ibm_runtime import fake_provider

from hqnn_jax import InputError, diagnostics
from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.execution import readouts
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.models import SETTINGS_CLASSES, SerialHybrid, execution_plan
from hqnn_jax.settings import describe, rebuild
from tests.circuits.aer import as_routed, sampled_readouts, simulator_of


@functools.cache
def device(name):
    snapshot = getattr(fake_provider, name)()
    return snapshot, Backend.from_qiskit(snapshot)


def point(circuit, n_rows=1):
    random = np.random.default_rng(1)
    return random.uniform(-0.8, 0.8, (n_rows, circuit.n_inputs)), random.normal(0, 0.4, circuit.weight_shape)


def routed(name, circuit):
    return SerialHybrid(circuit, backend=device(name)[1]).backend


def with_route(backend, **changes):
    processor = backend.noise.processor
    return Backend(noise=Noise(processor=replace(processor, route=replace(processor.route, **changes))))


# A line with CNOT, and heavy-hex lattices with CNOT, ECR and CZ.
SLOW = [pytest.param(name, "ring", marks=pytest.mark.slow) for name in ("FakeSherbrooke", "FakeTorino")]
CASES = [(name, each) for name in ("FakeManilaV2", "FakeGuadalupeV2") for each in ("ring", "brickwork")]


@pytest.mark.parametrize(("name", "entangler"), [*CASES, *SLOW])
def test_every_readout_agrees_with_aer(name, entangler):
    circuit = Circuit(4, 2, entangler=entangler, readout="neighbours")
    (x, weights), backend, snapshot = point(circuit), routed(name, circuit), device(name)[0]
    ours = readouts(circuit, backend, x, weights)[0]
    program = as_routed(backend.noise.processor.route, circuit, x[0], weights, snapshot.num_qubits)
    # The standard error of each is at most 0.002.
    theirs = sampled_readouts(simulator_of(snapshot), program, circuit, shots=250_000)
    np.testing.assert_allclose(ours, theirs, atol=0.01)
    assert abs(ours - readouts(circuit, Backend(), x, weights)[0]).max() > 0.02


@pytest.mark.parametrize(
    "circuit",
    [
        Circuit(4, 1, readout=["X0", "Y1 Z3", "Z2"]),
        Circuit(3, 1, encoding="iqp", entangler="strongly_entangling"),
        Circuit(2, 1, encoding="amplitude"),
        Circuit(2, 2, encoding="reuploading", rotation="Y", entangler="hardware_efficient"),
    ],
)
def test_without_its_errors_a_route_is_the_circuit(circuit):
    backend, (x, weights) = routed("FakeGuadalupeV2", circuit), point(circuit, 3)
    route = backend.noise.processor.route
    perfect = with_route(
        backend,
        calibration=tuple((place, 0.0, 0.0) for place, _, _ in route.calibration),
        readout_errors=(0.0,) * len(route.qubits),
    )
    expected = readouts(circuit, Backend("default.qubit"), x, weights)
    np.testing.assert_allclose(readouts(circuit, perfect, x, weights), expected, atol=1e-5)
    edges = set(device("FakeGuadalupeV2")[0].coupling_map)
    assert all(tuple(link["qubits"]) in edges for link in route.links())


def test_values_and_gradients_with_a_spare_qubit_agree_with_default_mixed():
    circuit = Circuit(2, 1, entangler="brickwork")
    backend, (x, weights) = routed("FakeManilaV2", circuit), point(circuit, 2)
    route = backend.noise.processor.route
    detour = with_route(
        backend,
        qubits=(*route.qubits, 9),
        gates=(*route.gates, "sx 2", "cx 1,2", "cx 2,1"),
        calibration=(
            *route.calibration,
            ("sx 2", 0.01, 1e-7),
            ("cx 1,2", 0.05, 1e-6),
            ("cx 2,1", 0.05, 1e-6),
        ),
        **{name: (*getattr(route, name), 1e-4) for name in ("t1", "t2", "readout_errors")},
    )
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda w, each=each: (readouts(circuit, each, x, w) ** 2).sum()))(weights)
        for each in (detour, replace(detour, device="default.mixed"))
    )
    np.testing.assert_allclose(ours[0], theirs[0], atol=1e-5)
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-5)
    assert abs(ours[1]).max() > 0.01


def test_a_line_adds_gates_to_a_ring_and_none_to_brickwork():
    ring, brickwork = (
        diagnostics.plan(SerialHybrid(Circuit(4, 2, entangler=name), backend=device("FakeManilaV2")[1]))
        for name in ("ring", "brickwork")
    )
    assert (brickwork.routing[0]["n_added"], brickwork.routing[0]["n_two_qubit_gates"]) == (0, 6)
    [routing] = ring.routing
    assert routing["n_added"] >= 6 and routing["n_two_qubit_gates"] == 8 + routing["n_added"]
    assert f"routing added {routing['n_added']} two-qubit gates" in str(ring)


def test_saved_settings_hold_the_route_and_serve_no_other_circuit():
    model = SerialHybrid(Circuit(3, 1), backend=device("FakeManilaV2")[1])
    again = rebuild(describe(model), SETTINGS_CLASSES)
    assert again == model and again.backend.noise.processor.target is None
    assert model.clone(circuit=Circuit(2, 1)).backend != model.backend
    with pytest.raises(InputError, match=r"make it again with Backend\.from_qiskit"):
        again.clone(circuit=Circuit(2, 1))


def test_what_does_not_fit_is_refused_before_training():
    with pytest.raises(InputError, match="has 8 qubits and fake_manila has 5"):
        SerialHybrid(backend=Backend.from_qiskit("fake_manila"))
    with pytest.raises(InputError, match="too large to simulate"):
        execution_plan(
            SerialHybrid(Circuit(16, 3), backend=device("FakeGuadalupeV2")[1]), n_features=3, batch_size=8
        )
    with pytest.raises(InputError, match="FakeManilaV2"):
        Backend.from_qiskit("FakeManila")
    with pytest.raises(InputError, match="A Qiskit backend is needed"):
        Backend.from_qiskit(3)
    with pytest.raises(InputError, match="A kernel cannot run on a named device"):
        QuantumKernelClassifier(noise=device("FakeManilaV2")[1].noise).fit(np.eye(12), np.arange(12) % 2)
