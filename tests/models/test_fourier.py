import jax
import numpy as np
import pytest
from scipy import stats

from hqnn_jax.circuits import Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.catalog import loadable_classes
from hqnn_jax.models import (
    VQC,
    ParallelHybrid,
    SerialHybrid,
    count_parameters,
    execution_plan,
    fourier_control,
)
from hqnn_jax.models.controls import _steps
from hqnn_jax.settings import describe, rebuild

KEY, X = jax.random.key(0), np.random.default_rng(0).normal(size=(6, 3))


@pytest.mark.parametrize(
    "hybrid",
    [
        SerialHybrid(Circuit(3), n_outputs=3),
        ParallelHybrid(Circuit(2, readout="first"), width=2),
        VQC(Circuit(3, encoding="reuploading", input_scales=True)),
    ],
)
def test_it_has_the_hybrids_live_size_and_no_circuit(hybrid):
    control = fourier_control(hybrid)
    extra = count_parameters(control, n_features=3).total - count_parameters(hybrid, n_features=3).live
    assert extra in (0, 1)
    assert execution_plan(control, n_features=3, batch_size=4) == []
    assert rebuild(describe(control), loadable_classes()) == control


def test_it_keeps_the_encoder_and_the_head_around_a_fourier_series():
    hybrid = SerialHybrid(Circuit(2, readout="first"))
    control = fourier_control(hybrid)
    variables, theirs = (jax.jit(model.init)(KEY, X) for model in (control, hybrid))
    params = variables["params"]
    for name in "encoder", "head":
        np.testing.assert_array_equal(params[name]["kernel"], theirs["params"][name]["kernel"])
    angles = np.pi / 2 * np.tanh(X @ params["encoder"]["kernel"])
    phases, weights = angles @ variables["frozen"]["quantum"]["frequencies"][0], params["quantum"]["weights"]
    expected = (np.cos(phases) @ weights[0] + np.sin(phases) @ weights[1]) * params["head"]["kernel"][0]
    np.testing.assert_allclose(jax.jit(control.apply)(variables, X), expected, atol=1e-6)


def test_frequencies_are_binomial_and_never_all_zero():
    draw = jax.jit(_steps, static_argnums=1)
    frequencies = np.asarray(draw(KEY, (3, 10, 1000))).sum(axis=0).astype(int)
    shares = np.bincount(frequencies.ravel() + 3) / frequencies.size
    np.testing.assert_allclose(shares, stats.binom.pmf(range(7), 6, 0.5), atol=0.015)
    assert np.asarray(draw(KEY, (1, 1, 50))).all()


@pytest.mark.parametrize("encoding", ["iqp", "amplitude", lambda row, wires: None])
def test_an_encoding_of_unknown_frequencies_is_refused(encoding):
    with pytest.raises(InputError, match="'angle' or the 'reuploading'"):
        fourier_control(SerialHybrid(Circuit(2, encoding=encoding)))
