import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane.tape import QuantumScript

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import GateLayer
from tests.simulation.circuits import plan_tape


def layered(n, layers, *, ring=True, read=None, noise=False, rows=64):
    """Rotations between rings or brickworks of CNOTs, with ⟨Z⟩ on the first `read` wires."""
    pairs = [(i, (i + 1) % n) for i in range(n)]
    if not ring:
        pairs = pairs[:-1:2] + pairs[1:-1:2]
    ops = [qml.AngleEmbedding(np.ones((rows, n)), range(n))]
    for _ in range(layers):
        ops += [*map(qml.CNOT, pairs), GateLayer(np.ones((n, 3)), gate="Rot", wires=range(n))]
        ops += [qml.DepolarizingChannel(0.1, wire) for wire in range(n * noise)]
    return QuantumScript(ops, [qml.expval(qml.Z(wire)) for wire in range(read or n)])


@pytest.mark.parametrize(
    ("design", "engines"),
    [
        ({"n": 8, "layers": 2, "read": 1}, ["pauli", "chain"]),
        ({"n": 8, "layers": 2, "read": 1, "noise": True}, ["pauli", "chain"]),
        ({"n": 32, "layers": 2}, ["chain"]),
        ({"n": 64, "layers": 2, "ring": False}, ["pauli", "chain"]),
        ({"n": 8, "layers": 6}, ["statevector"]),
        ({"n": 5, "layers": 6, "noise": True}, ["mixed"]),
    ],
    ids=str,
)
def test_the_engine_follows_from_the_gates(design, engines):
    assert plan_tape(layered(**design)).engine in engines


def test_only_the_light_cone_counts():
    assert plan_tape(layered(200, 1, ring=False, read=1), engine="statevector").n_wires == 2
    tape = QuantumScript([qml.RX(0.1, 0), qml.BitFlip(0.1, 1)], [qml.expval(qml.Z(0))])
    assert plan_tape(tape, engine="statevector").n_wires == 1


@pytest.mark.parametrize("noise", [False, True])
def test_a_width_whose_dense_cost_overflows_a_float(noise):
    ops = [qml.RX(0.1, wire) for wire in range(1100)] + [qml.BitFlip(0.1, 0)] * noise
    assert plan_tape(QuantumScript(ops, [qml.expval(qml.Z(wire)) for wire in range(1100)])).engine == "pauli"
    with pytest.raises(InputError, match=r"1100 connected qubits need about .*e\+\d+ PiB"):
        plan_tape(QuantumScript(ops, [qml.state()]))


def test_adjoint_takes_over_when_storing_states_is_dear_and_its_memory_ignores_depth():
    assert plan_tape(layered(8, 6), engine="statevector").gradient == "backprop"
    shallow, deep = (plan_tape(layered(16, layers), engine="statevector") for layers in (4, 16))
    assert shallow.gradient == deep.gradient == "adjoint"
    assert shallow.memory_bytes == deep.memory_bytes
    assert plan_tape(layered(16, 16), engine="statevector", gradient="backprop").gradient == "backprop"


def test_a_large_batch_is_split_and_float64_doubles_the_memory():
    plan = plan_tape(layered(16, 4), engine="statevector", batch_size=100_000)
    assert plan.chunk_rows < 1000 and plan.memory_bytes <= 2**29
    single = plan_tape(layered(8, 6)).memory_bytes
    with jax.enable_x64(True):
        assert plan_tape(layered(8, 6)).memory_bytes == 2 * single


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"n": 40, "layers": 12}, {}, r"40 connected qubits need about [\d.]+ TiB.* 8 GiB; use fewer qubits"),
        ({"n": 20, "layers": 12, "noise": True}, {}, r"[TP]iB on the mixed engine.*leave out the noise"),
        ({"n": 40, "layers": 1}, {"engine": "statevector"}, "use engine='auto'"),
        ({"n": 8, "layers": 6}, {"memory_limit": 1024}, "KiB on the statevector engine.* is 1 KiB"),
    ],
)
def test_a_circuit_too_large_is_refused_with_its_memory_and_a_remedy(design, options, message):
    with pytest.raises(InputError, match=message):
        plan_tape(layered(**design), **options)


@pytest.mark.parametrize(
    ("options", "op", "measurement", "message"),
    [
        ({"engine": "statevector"}, qml.BitFlip(0.1, 0), qml.probs(0), "cannot apply a noise channel"),
        ({"gradient": "adjoint"}, qml.BitFlip(0.1, 0), qml.probs(0), "cannot undo a noise channel"),
        ({"engine": "pauli"}, qml.H(0), qml.state(), "pauli engine cannot run"),
        ({"engine": "pauli"}, qml.StatePrep([0.6, 0.8], 0), qml.probs(0), "pauli engine cannot run"),
        ({"engine": "chain"}, qml.QubitUnitary(np.eye(4), [0, 1]), qml.probs(0), "chain engine cannot run"),
        ({"engine": "chain", "gradient": "adjoint"}, qml.H(0), qml.probs(0), "needs the statevector engine"),
        ({"engine": "paul"}, qml.H(0), qml.probs(0), "did you mean 'pauli'"),
        ({"memory_limit": 0}, qml.H(0), qml.probs(0), "memory_limit must be"),
    ],
)
def test_a_forced_engine_never_falls_back(options, op, measurement, message):
    with pytest.raises(InputError, match=message):
        qml.device("hqnn.jax", **options).execute(QuantumScript([op], [measurement]))
