import json

import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.diagnostics import draw, entangling_capability, expressibility, fingerprint, gradient_variance
from hqnn_jax.diagnostics.landscape import meyer_wallach
from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC


def test_gradient_variance_of_one_rotation():
    # ⟨Z⟩ is cos(x + w), and the variance of a sine over a whole turn is a half.
    circuit = Circuit(1, 1, entangler="hardware_efficient", rotation="Y")
    assert gradient_variance(circuit, n_draws=4000) == pytest.approx(0.5, abs=0.02)
    assert gradient_variance(Circuit(1, 0)) == 0


def test_expressibility_of_an_idle_qubit_and_of_a_great_circle():
    idle = Circuit(1, 0, encoding=lambda x, wires: qml.RZ(x[0], 0))
    assert expressibility(idle, n_draws=50) == pytest.approx(np.log(75))
    # On a great circle the fidelity has the arcsine law, and Haar's is uniform.
    shares = np.diff(2 / np.pi * np.arcsin(np.sqrt(np.linspace(0, 1, 76))))
    assert expressibility(Circuit(1, 0), n_draws=20_000) == pytest.approx(
        shares @ np.log(75 * shares), abs=0.02
    )


def test_a_deep_circuit_is_near_haar():
    assert 0 <= expressibility(Circuit(2, 4), n_draws=5000) < 0.02


def test_entangling_capability():
    # RY(x) and a CNOT give Q = sin²x, whose mean is a half.
    circuit = Circuit(2, 0, encoding=lambda x, wires: [qml.RY(x[0], 0), qml.CNOT([0, 1])])
    assert entangling_capability(circuit, n_draws=4000) == pytest.approx(0.5, abs=0.02)
    assert meyer_wallach(np.array([1, 0, 0, 0, 0, 0, 0, 1j]) / np.sqrt(2)) == pytest.approx(1)
    assert meyer_wallach(np.array([0, 1, 1, 0, 1, 0, 0, 0]) / np.sqrt(3)) == pytest.approx(8 / 9)
    assert meyer_wallach(np.kron([0.6, 0.8j], [0.8, -0.6])) == pytest.approx(0)


def test_whole_states_have_a_stated_limit():
    with pytest.raises(InputError, match="stops at 16 qubits"):
        expressibility(Circuit(17))


@pytest.mark.parametrize(("position", "count"), [("all", 8), ("end", 2)])
def test_a_drawing_shows_the_noise(position, count):
    model = VQC(Circuit(2, 1), backend=Backend(noise=Noise(0.1, channel="bit_flip", position=position)))
    assert draw(model).count("BitFlip") == count


def test_a_fingerprint_is_json_and_text():
    found = fingerprint(np.int64(3), rows=np.arange(2))
    assert json.loads(json.dumps(found)) == found
    assert (found["seed"], found["rows"], found["packages"]["pennylane"]) == (3, [0, 1], qml.__version__)
    assert qml.__version__ in str(found)
    with pytest.raises(InputError, match="own entry"):
        fingerprint(python="2.7")
