import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.diagnostics import selfcheck
from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC
from tests.circuits.reference import random_params

SMALL = Circuit(2, 1, entangler="hardware_efficient", rotation="Y")
FEW = ["pauli", "statevector"]


class BrokenRY(qml.devices.DefaultQubit):
    def execute(self, circuits, execution_config=None):
        def broken(op):
            return qml.RY(1.01 * op.data[0], op.wires) if op.name == "RY" else op

        tapes = [tape.copy(operations=[broken(op) for op in tape.operations]) for tape in circuits]
        return super().execute(tapes, execution_config)


def test_every_route_agrees_on_a_sound_circuit():
    check = selfcheck(SMALL)
    assert not check
    assert len(check.routes) >= 10
    assert {route.status for route in check.routes} == {"agrees"}


def test_a_device_with_a_broken_gate_stands_alone():
    check = selfcheck(VQC(SMALL, backend=Backend(BrokenRY())), routes=[*FEW, "model's"])
    assert check.codes == ("ROUTES_DISAGREE",)
    assert check[0].value == ["the model's device"]
    assert "stands alone" in str(check)


def test_a_gate_with_a_wrong_shift_rule_is_caught_by_its_gradient(monkeypatch):
    monkeypatch.setattr(qml.CRX, "parameter_frequencies", [(1,)])
    circuit = Circuit(2, 1, rotation="Y", entangler=lambda w, wires: [qml.CRX(w[0, 0, 0], wires), qml.H(0)])
    check = selfcheck(circuit, routes=["statevector", "hqnn.jax adjoint", "hqnn.jax parameter"])
    assert check[0].value == ["hqnn.jax parameter-shift"]


def test_two_routes_that_differ_have_no_majority():
    check = selfcheck(SMALL, routes=["pauli", "device 1"], devices=[BrokenRY()])
    assert "No majority" in check[0].message


def test_nan_parameters_are_a_finding():
    params = random_params(VQC(SMALL), 2)
    params["params"]["quantum"]["weights"][0, 0] = np.nan
    check = selfcheck(VQC(SMALL), params=params, routes=FEW)
    assert check.codes == ("PARAMETERS_NOT_FINITE", "ROUTES_DISAGREE")


def test_it_says_when_only_one_route_could_run():
    check = selfcheck(VQC(SMALL, backend=Backend(noise=Noise(0.1))), routes=[*FEW, "lightning"])
    assert check.codes == ("ONLY_ONE_ROUTE",)
    assert [route.status for route in check.routes] == ["unconfirmed", "skipped", "skipped"]
    assert "noise" in check.routes[-1].reason


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="Unknown route"):
        selfcheck(SMALL, routes=["ligthning"])
    with pytest.raises(InputError, match="variables of this model"):
        selfcheck(VQC(SMALL), params={"params": {}})
