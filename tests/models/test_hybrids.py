import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import expit

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.models import (
    MLP,
    SETTINGS_CLASSES,
    VQC,
    ParallelHybrid,
    QuantumLayer,
    SerialHybrid,
    disable_quantum_layer,
    execution_plan,
    frozen_control,
    permute_quantum_layer,
    published_shnn,
)
from hqnn_jax.settings import describe, rebuild
from hqnn_jax.settings.migrations import migrated
from hqnn_jax.training import Recipe, train_model
from tests.circuits.reference import qnode, quick, random_params

SMALL = Circuit(2, 1)
KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)


def affine(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def circuit_output(model, p, angles):
    return np.array([qnode(model.circuit)(row, p["quantum"]["weights"]) for row in angles])


@pytest.mark.parametrize(
    ("model", "angles"),
    [
        (SerialHybrid(SMALL, n_outputs=3), lambda p: np.pi / 2 * np.tanh(affine(p["encoder"], X))),
        (ParallelHybrid(SMALL, dropout=0.5), lambda p: np.pi / 2 * np.tanh(affine(p["encoder"], X))),
        (published_shnn(n_qubits=3), lambda p: np.pi * expit(affine(p["encoder"], X))),
        (VQC(SMALL), lambda p: X),
    ],
)
def test_logits_follow_each_models_formula(model, angles):
    params = random_params(model, 2)
    p = params["params"]
    features = circuit_output(model, p, angles(p))
    if isinstance(model, ParallelHybrid):
        features = np.hstack([features, affine(p["hidden_1"], affine(p["hidden_0"], X).clip(0)).clip(0)])
    logits = quick(model.apply)(params, X)
    assert logits.shape == ((6, 3) if model.n_outputs == 3 else (6,))
    np.testing.assert_allclose(logits, affine(p["head"], features).squeeze(), atol=2e-5)


def test_dropout_acts_only_in_training():
    model = MLP((8,), dropout=0.5)
    params = random_params(model, 2)
    p = params["params"]
    resting, training = quick(
        lambda: [model.apply(params, X, t, rngs={"dropout": KEY}) for t in (False, True)]
    )()
    np.testing.assert_allclose(resting, affine(p["head"], np.tanh(affine(p["hidden_0"], X)))[:, 0], atol=1e-5)
    assert not np.allclose(resting, training)


def test_initial_scales():
    x = np.zeros((1, 300))
    model = ParallelHybrid(Circuit(50, 8, encoding="reuploading", input_scales=True), width=100)
    p = quick(model.init)(KEY, x)["params"]
    p = jax.tree.map(np.asarray, p)
    assert np.abs(p["encoder"]["kernel"]).max() == pytest.approx(0.1 * np.sqrt(6 / 350), rel=0.01)
    assert np.abs(p["hidden_0"]["kernel"]).max() == pytest.approx(np.sqrt(6 / 300), rel=0.01)
    assert np.abs(p["head"]["kernel"]).max() == pytest.approx(np.sqrt(6 / 151), rel=0.05)
    assert p["quantum"]["weights"].std() == pytest.approx(np.pi / 20, rel=0.08)
    assert (p["quantum"]["input_scales"] == 1).all()
    assert not p["encoder"]["bias"].any()
    p = quick(published_shnn(n_qubits=200, dense_init="fan_in").init)(KEY, x)["params"]
    for leaf in p["encoder"].values():
        assert np.abs(leaf).max() == pytest.approx(300**-0.5, rel=0.03)


@pytest.mark.parametrize(
    "model", [ParallelHybrid(SMALL, backend=Backend(shots=5)), MLP(), VQC(SMALL, frozen=True)]
)
def test_float64_means_float64_throughout(model):
    with jax.enable_x64(True):
        outputs = jax.eval_shape(model.init_with_output, KEY, X)
    assert {leaf.dtype for leaf in jax.tree.leaves(outputs)} == {np.dtype("float64")}


def test_init_skips_the_circuit_but_init_with_output_does_not():
    calls = []
    model = VQC(Circuit(2, 1, encoding=lambda x, wires: calls.append(x)))
    calls.clear()
    jax.eval_shape(model.init, KEY, X)
    assert not calls
    jax.eval_shape(model.init_with_output, KEY, X)
    assert calls


def test_leading_axes_and_empty_batches():
    layer = QuantumLayer(SMALL)
    params = random_params(layer, 2)
    for shape in [(2,), (3, 4, 2), (0, 2)]:
        assert jax.eval_shape(layer.apply, params, np.zeros(shape)).shape == shape


def test_settings_survive_json():
    backend = Backend("default.mixed", shots=9, noise=Noise(0.1, position="end", readout_error=[0.1, 0]))
    for model in [published_shnn(backend=backend), ParallelHybrid(width=3), VQC(frozen=True), MLP([3, 4])]:
        again = rebuild(describe(model), SETTINGS_CLASSES)
        assert (again, hash(again)) == (model, hash(model))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SerialHybrid(8), "must be a Circuit"),
        (lambda: SerialHybrid(backend="default.qubit"), "must be a Backend"),
        (lambda: SerialHybrid(dropout=1), "dropout"),
        (lambda: SerialHybrid(squash="tan"), "did you mean 'tanh'"),
        (lambda: published_shnn(qubits=4), "did you mean 'n_qubits'"),
        (lambda: MLP((0,)), "hidden width"),
        (lambda: VQC(Circuit(4)).init(KEY, X), "takes 4 inputs, but the rows have 2"),
        (lambda: disable_quantum_layer(MLP(), {}, X), "no quantum layer"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_ablations_replace_or_shuffle_the_circuits_output():
    model = VQC(SMALL)
    params = random_params(model, 2)
    logits, disabled, permuted = quick(
        lambda: (
            model.apply(params, X),
            disable_quantum_layer(model, params, X, value=[0.5, -1]),
            permute_quantum_layer(model, params, X, key=KEY),
        )
    )()
    np.testing.assert_allclose(disabled, affine(params["params"]["head"], np.array([0.5, -1]))[0], atol=1e-6)
    np.testing.assert_allclose(np.sort(permuted), np.sort(logits), atol=1e-6)
    assert not np.allclose(permuted, logits)


def test_an_ablation_neither_reuses_nor_spoils_a_jitted_layer():
    class Own(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.jit(QuantumLayer)(SMALL)(x)

    params = random_params(Own(), 2)
    assert not np.any(disable_quantum_layer(Own(), params, X))
    assert np.all(quick(Own().apply)(params, X))
    assert not np.any(disable_quantum_layer(Own(), params, X))


def rows_to_learn(n=256):
    x = np.random.default_rng(0).normal(size=(n, 2)).astype(np.float32)
    return x, (x[:, 0] > x[:, 1]).astype(int)


def test_a_frozen_model_trains_under_noise_and_shots_and_keeps_its_circuit():
    backend = Backend(shots=16, noise=Noise(0.01))
    model = frozen_control(SerialHybrid(SMALL, backend=backend))
    data = rows_to_learn()
    short, long = (
        train_model(model, Recipe(lr=lr, max_epochs=12, batch_size=32), KEY, data, data)
        for lr in (1e-9, 0.05)
    )
    assert (long.predict(data[0]) == data[1]).mean() > 0.85
    jax.tree.map(np.testing.assert_array_equal, short.params["frozen"], long.params["frozen"])
    assert "quantum" not in long.params["params"]


def test_the_plan_lists_each_quantum_layer():
    (plan,) = execution_plan(published_shnn(), n_features=8, batch_size=256)
    assert (plan["device"], plan["engine"]) == ("hqnn.jax", "pauli")
    assert (
        plan["memory_bytes"] > execution_plan(published_shnn(), n_features=8, batch_size=8)[0]["memory_bytes"]
    )
    assert execution_plan(MLP(), n_features=8, batch_size=256) == []


def test_settings_that_would_have_no_effect_are_refused():
    assert published_shnn(encoding="iqp").circuit.rotation == "X"
    with pytest.raises(InputError, match="rotation is for"):
        published_shnn(encoding="iqp", rotation="Y")
    with pytest.raises(InputError, match="encoder_gain is for"):
        SerialHybrid(dense_init="fan_in", encoder_gain=1)


def test_stored_settings_that_had_no_effect_still_open():
    model = published_shnn(encoding="iqp", dense_init="fan_in")
    stored = describe(model)
    stored["arguments"]["encoder_gain"] = 1.0
    stored["arguments"]["circuit"]["arguments"]["rotation"] = "Y"
    assert rebuild(migrated(stored, 1), [SerialHybrid, Circuit, Backend]) == model
