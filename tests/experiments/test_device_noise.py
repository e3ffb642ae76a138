"""A `qml.NoiseModel` through a run, its record and a saved model."""

import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.data import Folds
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import Condition, Experiment, NoiseSweep, run
from hqnn_jax.models import VQC
from hqnn_jax.records.record import sweep_label
from hqnn_jax.training import Recipe, load_model, save_model, train_model

X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X.sum(axis=1) > 0.3).astype(int)
RECIPE = Recipe(max_epochs=1)


def noise_model(p):
    rules = {qml.noise.op_eq(qml.CNOT): qml.noise.partial_wires(qml.AmplitudeDamping, p)}
    return qml.NoiseModel(rules, {qml.noise.wires_in([0]): qml.noise.partial_wires(qml.BitFlip, 0.1)})


def hybrid(p):
    return VQC(Circuit(2, 1), backend=Backend(noise=noise_model(p)))


def experiment(p):
    condition = Condition(hybrid(p), recipe=RECIPE, sweeps=(NoiseSweep([0, 0.3]),))
    return Experiment({"toy": (X, Y)}, {"hybrid": condition}, splits=Folds(2))


@pytest.mark.slow
def test_a_record_belongs_to_one_noise_model(tmp_path):
    record = run(experiment(0.2), tmp_path)
    for fit in record.fits.values():
        np.testing.assert_allclose(fit.swept_logits[sweep_label("noise", 0.0)], fit.test_logits, atol=1e-6)
        assert abs(fit.swept_logits["noise=0.3"] - fit.test_logits).max() > 1e-3
    assert run(experiment(0.2), tmp_path).id == record.id
    with pytest.raises(InputError, match=r"backend\.noise has other code or values"):
        run(experiment(0.25), tmp_path)


def test_a_saved_model_needs_its_noise_model_again(tmp_path):
    trained, path = (
        train_model(hybrid(0.2), RECIPE, jax.random.key(0), (X, Y), (X, Y)),
        tmp_path / "model.npz",
    )
    save_model(trained, path)
    with pytest.raises(InputError, match="custom="):
        load_model(path)
    with pytest.raises(InputError, match="saved with other code"):
        load_model(path, custom=[noise_model(0.3)])
    loaded = load_model(path, custom=[noise_model(0.2)])
    assert loaded.model.backend.noise.digest == trained.model.backend.noise.digest
    np.testing.assert_array_equal(loaded.predict_proba(X), trained.predict_proba(X))
