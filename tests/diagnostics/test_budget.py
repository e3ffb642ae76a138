import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp

from hqnn_jax.circuits import Ansatz, Backend, Circuit
from hqnn_jax.diagnostics import plan
from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC, SerialHybrid, frozen_control, published_shnn
from tests.circuits.reference import draw_point, plain_gates, quick, random_params


class Machine(qml.devices.DefaultQubit):
    name = "lab.machine"


def controlled(weights, wires):
    qml.CRot(*weights[0, 0], wires[:2])
    qml.Rot(weights[0, 1, 0], 0.3, 0.2, wires[0])


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (published_shnn(n_qubits=4, n_layers=1), "parameter-shift"),
        (VQC(Circuit(2, 1, encoding="reuploading", input_scales=True)), "parameter-shift"),
        (frozen_control(SerialHybrid(Circuit(2, 1, encoding="iqp"))), "parameter-shift"),
        (SerialHybrid(Circuit(2, 1, encoding="amplitude", entangler=Ansatz(controlled))), "parameter-shift"),
        (VQC(Circuit(3, 1, entangler="brickwork", readout="first")), "hadamard"),
    ],
)
def test_counts_equal_what_the_tracker_sees_of_the_model(model, method):
    device, width = Machine(seed=0), model.circuit.n_inputs
    model = model.clone(backend=Backend(device, diff_method=method, shots=5))
    variables, x = random_params(model, width), np.linspace(0, 1, 2 * width).reshape(2, -1)
    gradient = quick(jax.grad(lambda params: model.apply(variables | {"params": params}, x).sum()))
    with qml.Tracker(device) as tracker:
        for _ in range(3):
            jax.block_until_ready(gradient(variables["params"]))
    budget = plan(model, n_samples=2, steps=3, method=method)
    assert (budget.circuits, budget.shots) == (tracker.totals["executions"], tracker.totals["shots"])


@pytest.mark.parametrize("encoder", [False, True])
def test_counts_equal_the_trackers_for_a_pauli_sum_in_plain_pennylane(encoder):
    circuit, device = Circuit(3, 2, entangler="brickwork"), qml.device("default.qubit", seed=0)
    observable = qml.Z(0) @ qml.Z(1) + 0.5 * qml.X(0) + qml.X(1) + qml.Z(1) + 2 * qml.I(0)
    observable.compute_grouping()

    @qml.qnode(device, diff_method="parameter-shift", shots=5)
    def node(x, weights):
        with qml.QueuingManager.stop_recording():
            gates = plain_gates(circuit, None, x, weights)
        for gate in gates:
            qml.apply(gate)
        return qml.expval(observable)

    x, params, _ = draw_point(circuit)
    with qml.Tracker(device) as tracker:
        qml.grad(node)(anp.array(x[0], requires_grad=encoder), anp.array(params["weights"]))
    budget = plan((SerialHybrid if encoder else VQC)(circuit), observable=observable, shots=5)
    assert budget.measurement_groups == 2
    assert budget.input_gradients == (12 if encoder else 0)
    assert (budget.circuits, budget.shots) == (tracker.totals["executions"], tracker.totals["shots"])


def test_hours_and_cheaper_methods():
    budget = plan(SerialHybrid(Circuit(8, 2)), n_samples=10, steps=36)
    assert budget.hours(10) == 1 + 2 * 48 + 2 * 8
    assert budget.shots is None
    factors = {alternative.method: alternative.factor for alternative in budget.alternatives}
    assert factors == pytest.approx({"hadamard": 113 / 57, "spsa": 113 / 2, "adjoint": 113})


def test_a_circuit_too_large_to_simulate_can_be_planned():
    assert plan(VQC(Circuit(40, 2, entangler="hardware_efficient"))).circuits == 161


@pytest.mark.parametrize(
    "options",
    [{"method": "shift"}, {"steps": 0}, {"shots": 0}, {"observable": qml.Z(9)}, {"observable": "Z0"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        plan(Circuit(2), **options)
