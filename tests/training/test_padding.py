"""Padding reaches neither a device nor a module that mixes rows, on any way in."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pennylane as qml
import pytest

from hqnn_jax import Condition, Experiment, Folds, run
from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.diagnostics import plan
from hqnn_jax.errors import InputError
from hqnn_jax.models import MLP, VQC, ParallelHybrid, SerialHybrid
from hqnn_jax.training import SPSA, Recipe, Rows, fit, init, predict_logits, step, train_model
from hqnn_jax.training.forward import needs_exact_rows
from hqnn_jax.training.rows import shuffled
from tests.training.samples import assert_same_trees, quickly, table

KEY = jax.random.key(0)
X, Y = table(24, n_features=2)[0], np.arange(24) % 2


class Counting(qml.devices.Device):
    circuits = 0

    def execute(self, circuits, execution_config=None):
        self.circuits += len(circuits)
        return tuple(qml.devices.qubit.simulate(circuit) for circuit in circuits)

    def preprocess_transforms(self, execution_config=None):
        return qml.device("default.qubit").preprocess_transforms()


def on_hardware(shots=10):
    device = Counting(wires=2)
    return device, VQC(Circuit(2, 1), backend=Backend(device, diff_method="parameter-shift", shots=shots))


class Through(nn.Module):
    function: object

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(self.function(nn.Dense(2)(x)))


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        return nn.Dense(1)(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))


class Centred(nn.Module):
    """Its logit is the first feature less the batch's mean, whatever it learns."""

    @nn.compact
    def __call__(self, x):
        return x[:, 0] - x[:, 0].mean() + 0 * self.param("unused", nn.initializers.zeros, ())


@pytest.mark.parametrize(("optimizer", "method"), [(None, "parameter-shift"), (SPSA(), "spsa")])
def test_train_model_runs_the_planned_circuits(optimizer, method):
    device, model = on_hardware()
    recipe = Recipe(max_epochs=2, batch_size=4, optimizer=optimizer)
    trained = train_model(model, recipe, KEY, (X[:10], Y[:10]), (X[10:15], Y[10:15]))
    assert device.circuits == plan(model, n_samples=10, steps=2, method=method).circuits + 2 * 5
    device.circuits = 0
    trained.predict(X[:1])
    assert device.circuits == 1


def test_prediction_runs_one_circuit_a_row_across_chunks_and_blocks():
    (device, model), x = on_hardware(shots=None), table(37, n_features=2)[0]
    params = model.init(KEY, x)
    logits = predict_logits(model, params, x, chunk_size=2)
    assert device.circuits == 37
    np.testing.assert_allclose(logits, predict_logits(VQC(model.circuit), params, x), atol=1e-5)


@pytest.mark.slow
def test_the_runner_sends_no_jobs_for_padding_or_spare_places():
    device, model = on_hardware()
    condition = Condition(model, recipe=Recipe(max_epochs=2, batch_size=16), oversample=False)
    splits = Folds(2, validation_folds=3)
    record = run(Experiment({"t": (X, Y)}, {"m": condition}, splits=splits), fits_per_batch=3)
    assert not [fit.reason for fit in record.fits.values() if fit.failed]
    assert device.circuits == sum(
        plan(model, n_samples=len(split.fit), steps=2).circuits + 2 * len(split.validation) + len(split.test)
        for split in record.datasets["t"].splits
    )


def test_the_runner_scores_a_module_that_mixes_rows_on_its_real_rows():
    x, y = table(41)
    condition = Condition(Centred(), recipe=Recipe(max_epochs=1), oversample=False)
    record = run(Experiment({"t": (x, y)}, {"m": condition}, splits=Folds(2)))
    for key, result in record.fits.items():
        split = record.datasets["t"].splits[key.split]
        for rows, logits in [(split.validation, result.validation_logits), (split.test, result.test_logits)]:
            standardised = x[rows, 0] / x[split.fit, 0].std()
            np.testing.assert_allclose(logits, standardised - standardised.mean(), atol=1e-5)


def test_batch_norm_trains_as_a_plain_loop_over_unpadded_batches():
    model, recipe = (
        Normalised(),
        Recipe(max_epochs=1, batch_size=10, optimizer=optax.sgd(0.1), weight_decay=0, averaging=None),
    )
    state = init(model, recipe, KEY, X)
    for rows in np.split(np.asarray(quickly(shuffled)(KEY, 0, 24, np.arange(24))), [10, 20]):
        state, _ = step(model, recipe, state, (X[rows], Y[rows]))
    assert_same_trees(train_model(model, recipe, KEY, (X, Y), (X, Y)).params, state.params, atol=1e-6)
    window = Rows.of(X, Y, length=64)
    assert_same_trees(fit(model, recipe, KEY, window, (X, Y)).params, state.params, atol=1e-6)


def test_padding_that_cannot_be_avoided_is_refused():
    with pytest.raises(InputError, match="traced count"):
        jax.eval_shape(lambda rows: fit(Normalised(), Recipe(), KEY, rows, rows), Rows.of(X, Y))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(0),
        lambda x: x / jnp.abs(x).max(),
        lambda x: jax.nn.softmax(x @ x.T) @ x,
        lambda x: jnp.cumsum(x, 0),
        lambda x: jnp.sort(x, 0),
        lambda x: jnp.roll(x, 1, 0),
        lambda x: x[::-1],
        lambda x: x + x[-1],
        lambda x: x[jnp.arange(len(x)) // 2],
        jax.jit(lambda x: x - jnp.median(x, 0)),
        lambda x: jax.pure_callback(np.tanh, x, x),
    ],
)
def test_each_way_to_mix_rows_is_found(function):
    assert needs_exact_rows(Through(function), (2,), train=False)


@pytest.mark.parametrize(
    "model",
    [
        MLP((3,), activation="relu", dropout=0.1, n_outputs=3),
        SerialHybrid(Circuit(2, 1), backend=Backend(diff_method="parameter-shift", shots=5), dropout=0.1),
        ParallelHybrid(Circuit(2, 1), backend=Backend("default.qubit")),
        Through(lambda x: jax.nn.softmax(jax.nn.standardize(x))),
    ],
)
def test_models_that_keep_rows_apart_keep_one_compilation(model):
    assert not needs_exact_rows(model, (2,), train=True)


def test_a_module_that_takes_only_some_batch_sizes_gets_no_padding():
    in_pairs = Through(lambda x: x if len(x) == 1 else x.reshape(-1, 2, 2).reshape(x.shape))
    assert needs_exact_rows(in_pairs, (2,), train=False)


def test_batch_norm_mixes_rows_only_in_training():
    assert [needs_exact_rows(Normalised(), (2,), train=train) for train in (True, False)] == [True, False]
