"""A subset of tests/benchmarks/agreement_grid.py that has every encoding, entangler, channel and engine."""

import jax
import numpy as np
import pytest

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.simulation.device import JaxDevice
from tests.circuits.reference import computed, draw_point, expected


@pytest.mark.parametrize(
    ("encoding", "entangler", "readout", "noise", "engine"),
    [
        ("angle", "brickwork", "all", None, "statevector"),
        ("angle", "strongly_entangling", "first", Noise(0.1), "pauli"),
        ("angle", "ring", "all", Noise(0.1, channel="amplitude_damping"), "mixed"),
        ("reuploading", "hardware_efficient", "all", Noise(0.2, channel="bit_flip"), "mixed"),
        ("reuploading", "none", "first", Noise(0.2, position="end"), "pauli"),
        ("iqp", "ring", "first", Noise(0.2, channel="phase_damping"), "auto"),
        ("iqp", "hardware_efficient", "all", None, "statevector"),
        ("amplitude", "strongly_entangling", "all", None, "statevector"),
        ("amplitude", "brickwork", "first", Noise(0.1), "mixed"),
    ],
)
def test_values_and_gradients_equal_pennylanes_in_float64(encoding, entangler, readout, noise, engine):
    options = {"encoding": encoding, "entangler": entangler, "readout": readout}
    circuit = Circuit(4 if entangler == "brickwork" else 3, input_scales=encoding == "reuploading", **options)
    point = draw_point(circuit)
    with jax.enable_x64(True):
        found = computed(circuit, Backend(JaxDevice(engine=engine), noise=noise), *point)
    np.testing.assert_allclose(found, expected(circuit, noise, *point), rtol=0, atol=1e-10)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("encoding", "backend"),
    [
        ("angle", Backend(diff_method="adjoint")),
        ("iqp", Backend(diff_method="parameter-shift")),
        ("amplitude", Backend(diff_method="parameter-shift")),
        ("angle", Backend(diff_method="parameter-shift", noise=Noise(0.1))),
        ("angle", Backend(diff_method="hadamard")),
        ("angle", Backend("default.qubit")),
        ("iqp", Backend("default.qubit", diff_method="parameter-shift")),
        ("amplitude", Backend("lightning.qubit")),
        ("angle", Backend("lightning.qubit", noise=Noise(0.2, position="end"))),
        ("angle", Backend("default.mixed", noise=Noise(0.1))),
        ("angle", Backend("default.mixed", diff_method="parameter-shift")),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{value.device}-{value.diff_method}",
)
def test_jitted_batches_on_each_backend_equal_the_rows_one_by_one(encoding, backend):
    circuit = Circuit(2, 1, encoding=encoding, rotation="Y" if encoding == "angle" else "X")
    point = draw_point(circuit, rows=3)
    reference = expected(circuit, backend.noise, *point)
    np.testing.assert_allclose(computed(circuit, backend, *point), reference, rtol=0, atol=1e-5)
