import flax.linen as nn
import pennylane as qml
import pytest

from hqnn_jax.circuits import Ansatz, Backend, Circuit, Noise
from hqnn_jax.diagnostics import diagnose
from hqnn_jax.models import VQC, QuantumLayer, SerialHybrid, frozen_control, published_shnn

HEALTHY = Circuit(3, 2, encoding="reuploading", entangler="hardware_efficient", rotation="Y")


def phases_first(weights, wires):
    qml.RZ(weights[0, 0, 0], 1)
    qml.RY(weights[0, 0, 1], 1)
    qml.CNOT([0, 1])
    qml.RZ(weights[0, 0, 2], 1)


def idle_cnot(weights, wires):
    qml.CNOT([1, 0])
    qml.RY(weights[0, 0, 0], 0)


def first_wire(x, wires):
    qml.RY(x[0] + x[1], 0)


PHASES = Circuit(2, 1, encoding=first_wire, entangler=Ansatz(phases_first, shape=lambda *sizes: (1, 1, 3)))


def findings(model, **options):
    return {finding.code: finding for finding in diagnose(model, flat_below=None, **options)}


def test_a_healthy_circuit_has_no_finding_and_noise_flattens_it():
    assert not diagnose(HEALTHY)
    assert diagnose(VQC(HEALTHY, backend=Backend(noise=Noise(0.6)))).codes == ("FLAT_GRADIENTS",)


@pytest.mark.parametrize(
    ("code", "severity", "model"),
    [
        ("NO_TRAINABLE_PARAMETERS", "error", Circuit(2, 0)),
        ("NO_TRAINABLE_PARAMETERS", "error", frozen_control(VQC(HEALTHY))),
        ("INPUTS_UNUSED", "error", VQC(Circuit(4, 1, readout="first"))),
        ("INPUTS_UNUSED", "warning", SerialHybrid(Circuit(4, 1, readout="first"))),
        ("INPUTS_UNUSED", "error", SerialHybrid(Circuit(2, encoding=lambda x, wires: qml.RZ(x[0], 0)))),
        ("ENCODING_COMMUTES", "error", Circuit(**vars(HEALTHY) | {"separable": True})),
        ("DEAD_WEIGHTS", "warning", PHASES),
        ("UNMEASURABLE_WEIGHTS", "warning", published_shnn()),
        ("NO_ENTANGLEMENT", "warning", Circuit(3, entangler="none")),
        ("NO_ENTANGLEMENT", "warning", Circuit(2, 1, encoding=first_wire, entangler=idle_cnot)),
        ("NOT_CHECKED", "info", Circuit(30, 8, entangler="strongly_entangling")),
    ],
)
def test_each_code_has_a_circuit_that_triggers_it(code, severity, model):
    assert findings(model)[code].severity == severity


def test_findings_name_the_inputs_and_weights():
    assert findings(Circuit(4, 1, readout="first"))["INPUTS_UNUSED"].value == [0]
    found = findings(PHASES)
    assert (found["DEAD_WEIGHTS"].value, found["UNMEASURABLE_WEIGHTS"].value) == ([[0, 0, 0]], [[0, 0, 2]])


def test_each_layer_of_a_users_module_is_judged_by_what_feeds_it():
    class Stacked(nn.Module):
        @nn.compact
        def __call__(self, x):
            blind = Circuit(2, 1, readout="first")
            return QuantumLayer(blind, name="b")(QuantumLayer(blind, name="a")(x).repeat(2, axis=1))

    report = diagnose(Stacked(), n_features=2, flat_below=None)
    unused = [(f.message[:4], f.severity) for f in report if f.code == "INPUTS_UNUSED"]
    assert unused == [("In a", "error"), ("In b", "warning")]
