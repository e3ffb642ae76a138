"""Schedules, accumulated gradients, line searches and the natural gradient."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pennylane as qml
import pytest
from pennylane import numpy as pnp
from sklearn.linear_model import Ridge

import hqnn_jax as hq
from hqnn_jax import training
from hqnn_jax.circuits import Circuit, CircuitFunction, metric_tensor
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.models import QuantumLayer, SerialHybrid
from hqnn_jax.training import NaturalGradient, Recipe, load_model, save_model, train_model
from hqnn_jax.training.update import update
from tests.experiments.toys import HYBRID, NETWORK, experiment, table

X, Y = table()
KEY, LINEAR = jax.random.key(0), nn.Dense(1)


def stepped(model, recipe, *batches):
    state = training.init(model, recipe, KEY, batches[0][0])
    for batch in batches:
        state, _ = training.step(model, recipe, state, batch)
    return state.params["params"]


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), first, second)


def test_a_schedule_sets_the_rate_of_each_step():
    twice = Recipe(lr=optax.piecewise_constant_schedule(0.1, {2: 0.0}))
    assert_close(stepped(LINEAR, twice, *[(X, Y)] * 5), stepped(LINEAR, Recipe(lr=0.1), *[(X, Y)] * 2))


@pytest.mark.parametrize(
    "lr", [optax.cosine_decay_schedule, lambda step: 0.1 if step < 5 else 0.0, optax.adam]
)
def test_what_is_no_schedule_is_refused(lr):
    with pytest.raises(hq.InputError, match="schedule"):
        Recipe(lr=lr)


def test_two_accumulated_halves_are_one_batch():
    halves = stepped(
        LINEAR,
        Recipe(optimizer=optax.MultiSteps(optax.sgd(0.5), 2)),
        (X[:50], Y[:50]),
        (X[50:100], Y[50:100]),
    )
    assert_close(halves, stepped(LINEAR, Recipe(lr=0.5, optimizer=optax.sgd), (X[:100], Y[:100])))


def test_lbfgs_with_weight_decay_finds_the_ridge_solution():
    target = X @ [1.0, -2.0, 0.5, 0.0] + Y
    recipe = Recipe(optimizer=optax.lbfgs(), loss="squared_error", weight_decay=0.5)
    found = stepped(nn.Dense(1, use_bias=False), recipe, *[(X, target)] * 12)["kernel"][:, 0]
    ridge = Ridge(alpha=0.25 * len(X), fit_intercept=False).fit(X, target)
    np.testing.assert_allclose(found, ridge.coef_, atol=1e-3)


@pytest.mark.parametrize("opaque", [False, True])
def test_sam_steps_by_the_gradient_at_a_point_uphill(opaque):
    sam = optax.contrib.sam(optax.sgd(0.1), optax.sgd(0.3), opaque_mode=opaque)
    model, batch = nn.Dense(1, use_bias=False), (X, X[:, 0])
    recipe = Recipe(optimizer=sam, loss="squared_error", weight_decay=0.5)
    found = stepped(model, recipe, batch, *[batch] * (not opaque))["kernel"][:, 0]
    weights = model.init(KEY, X)["params"]["kernel"][:, 0]

    def gradient(w):
        return 2 * X.T @ (X @ w - X[:, 0]) / len(X) + 0.5 * w

    np.testing.assert_allclose(found, weights - 0.1 * gradient(weights + 0.3 * gradient(weights)), atol=1e-5)


def test_an_optimiser_that_cannot_take_a_step_is_refused():
    chained = optax.chain(optax.clip(1.0), optax.contrib.sam(optax.sgd(0.1), optax.sgd(0.01)))
    with pytest.raises(hq.InputError, match="not around it"):
        stepped(LINEAR, Recipe(optimizer=chained), (X, Y))


def mixing(x, weights, wires):
    qml.RY(weights[0] * x[0] + weights[1], wires[0])
    qml.RX(x[1], wires[1])
    qml.CRY(weights[2], wires)
    qml.RZ(weights[3], wires[0])
    qml.IsingXX(weights[0], wires)
    return qml.expval(qml.Z(wires[1]))


def autograd_node(apply, row):
    return qml.QNode(lambda weights: apply(row, weights, [0, 1]), qml.device("default.qubit", wires=3))


def autograd_metric(apply, row, weights):
    tensor = qml.metric_tensor(autograd_node(apply, row), aux_wire=2)(pnp.array(weights, dtype=float))
    return np.reshape(tensor, (np.size(weights), -1))


def test_the_metric_is_pennylanes():
    def layers(x, weights, wires):
        qml.AngleEmbedding(x, wires)
        qml.StronglyEntanglingLayers(weights, wires)
        return qml.expval(qml.Z(0))

    circuit, rng = Circuit(2, 2, entangler="strongly_entangling"), np.random.default_rng(0)
    x, weights = rng.normal(size=(2, 2)), rng.normal(size=circuit.weight_shape)
    expected = [autograd_metric(layers, row, weights) for row in x]
    np.testing.assert_allclose(
        jax.jit(metric_tensor, static_argnums=0)(circuit, x, weights), expected, atol=1e-6
    )


def test_a_natural_step_is_pennylanes_and_ignores_padding():
    model = QuantumLayer(CircuitFunction(mixing, n_qubits=2, weight_shape=(4,)))
    natural = NaturalGradient(damping=0.05, step_factor=2)
    recipe = Recipe(lr=0.1, loss="squared_error", weight_decay=0.2, optimizer=natural)
    x, y = X[:5, :2].astype(np.float32), X[:5, 2].astype(np.float32)
    state = training.init(model, recipe, KEY, x)
    found = jax.jit(lambda state: update(model, recipe, state, x, y, 3, None))(state)[0].params

    def cost(weights):
        errors = [
            (autograd_node(mixing, row)(weights) - target) ** 2 for row, target in zip(x[:3], y, strict=False)
        ]
        return sum(errors) / 3 + 0.1 * pnp.sum(weights**2)

    def mean_metric(weights):
        # qml.metric_tensor disagrees with finite differences of the state in the entries of a CRY.
        return np.mean(
            [qml.adjoint_metric_tensor(autograd_node(mixing, row))(weights) for row in x[:3]], axis=0
        )

    start = pnp.array(state.params["params"]["weights"], dtype=float)
    expected = qml.QNGOptimizer(0.2, approx=None, lam=0.05).step(cost, start, metric_tensor_fn=mean_metric)
    np.testing.assert_allclose(found["params"]["weights"], expected, atol=1e-5)


def test_the_natural_gradient_leaves_classical_weights_to_adam():
    model = SerialHybrid(Circuit(1, 2, encoding="reuploading", input_scales=True))
    natural, adam = (stepped(model, Recipe(optimizer=name), (X, Y)) for name in ("natural_gradient", "adam"))
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(natural), jax.tree.leaves(adam), strict=True):
        assert np.allclose(ours, theirs, atol=1e-6) == (path[-1].key in ("kernel", "bias"))


def test_a_state_too_large_for_the_metric_is_refused():
    wide = hq.Condition(
        SerialHybrid(Circuit(40, 1, entangler="none")), recipe=Recipe(optimizer="natural_gradient")
    )
    with pytest.raises(hq.InputError, match="whole state of 40 qubits"):
        hq.run(experiment(conditions={"wide": wide}))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (
            HYBRID,
            {"lr": optax.cosine_decay_schedule(0.05, 300), "optimizer": NaturalGradient(), "batch_size": 8},
        ),
        (NETWORK, {"optimizer": optax.MultiSteps(optax.adam(0.1), 2), "batch_size": 32}),
        (NETWORK, {"optimizer": optax.lbfgs(), "batch_size": 1000}),
    ],
)
@pytest.mark.slow
def test_each_trains_and_is_recorded(model, settings, tmp_path):
    recipe = Recipe(max_epochs=10, monitor="mcc", **settings)
    conditions = {"model": hq.Condition(model, recipe=recipe)}
    record = hq.run(experiment(conditions=conditions, splits=hq.Folds(2)), tmp_path / "record")
    assert record.scores("roc_auc")["toy"].min() > 0.85
    custom = [recipe.lr, recipe.optimizer]
    again = hq.rerun_benchmark(tmp_path / "record", {"toy": (X, Y)}, custom=custom)
    assert not differing_fits(record, again.record)

    trained = train_model(model, recipe, KEY, (X[:150], Y[:150]), (X[150:], Y[150:]))
    save_model(trained, tmp_path / "model.npz")
    assert trained.history.best_score > 0.6
    assert load_model(tmp_path / "model.npz", custom=custom).recipe == recipe.for_task("binary")
