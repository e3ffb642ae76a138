"""Flax NNX modules, against the same modules run by NNX itself."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import hqnn_jax as hq
from hqnn_jax import training
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.export import as_qnode, circuit_inputs, to_openqasm
from hqnn_jax.models import NNXModel, QuantumLayer, count_parameters
from hqnn_jax.training import Recipe, load_model, save_model, train_model
from tests.experiments.toys import RECIPE, experiment, table

X, Y = table()
KEY, CIRCUIT = jax.random.key(0), Circuit(2, 1)


class Network(nnx.Module):
    def __init__(self, n_features, *, n_outputs=1, dropout=0.0, rngs):
        self.first = nnx.Linear(n_features, 3, rngs=rngs)
        self.norm = nnx.BatchNorm(3, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        self.last = nnx.Linear(3, n_outputs, use_bias=False, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(jnp.tanh(self.norm(self.first(x)))))


class TwoCircuits(nnx.Module):
    def __init__(self, *, rngs):
        layers = [nnx.bridge.ToNNX(QuantumLayer(CIRCUIT), rngs=rngs) for _ in range(2)]
        self.layers = nnx.List([layer.lazy_init(jnp.zeros((1, 2))) for layer in layers])

    def __call__(self, x):
        return (self.layers[0](x[:, :2]) + self.layers[1](x[:, 2:])).sum(axis=1)


def test_a_step_is_that_of_nnx():
    built = Network(4, rngs=nnx.Rngs(1))
    model, recipe = NNXModel(nnx.clone(built)), Recipe(loss="squared_error", optimizer=optax.sgd)
    state, _ = training.step(model, recipe, training.init(model, recipe, KEY, X), (X, Y))
    gradient = nnx.jit(nnx.grad(lambda net: jnp.mean((net(X)[:, 0] - Y) ** 2)))(built)
    nnx.update(built, jax.tree.map(lambda w, g: w - recipe.lr * g, nnx.state(built, nnx.Param), gradient))
    built.eval()
    np.testing.assert_allclose(training.predict_logits(model, state.params, X), built(X)[:, 0], atol=1e-5)


def test_seeds_and_dropout_draw_anew():
    model = NNXModel(partial(Network, dropout=0.5), n_outputs=3)
    init = jax.jit(model.init)
    first, second = (init(jax.random.key(seed), X) for seed in (0, 1))
    assert not np.allclose(first["params"]["first.kernel"], second["params"]["first.kernel"])
    apply = jax.jit(lambda key: model.apply(first, X, train=True, rngs={"dropout": key}, mutable=True)[0])
    assert apply(KEY).shape == (len(X), 3) and not np.allclose(apply(KEY), apply(jax.random.key(1)))


def test_circuits_inside_are_counted_and_take_natural_steps():
    model = NNXModel(TwoCircuits)
    one = count_parameters(QuantumLayer(CIRCUIT), n_features=2)
    assert count_parameters(model, n_features=4) == (2 * one.total, 2 * one.live)
    recipe = Recipe(optimizer=training.NaturalGradient(step_factor=1e-9))
    state = training.init(model, recipe, KEY, X)
    after, _ = training.step(model, recipe, state, (X, Y))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), after.params, state.params)


@pytest.mark.parametrize("built", [False, True])
def test_a_condition_with_a_record(built, tmp_path):
    given = nnx.Linear(4, 1, rngs=nnx.Rngs(0)) if built else partial(nnx.Linear, out_features=1)
    run = experiment(conditions={"nnx": hq.Condition(given, recipe=RECIPE)}, splits=hq.Folds(2))
    record = hq.run(run, tmp_path)
    assert record.scores("roc_auc")["toy"].min() > 0.85
    assert any("already built" in finding.message for finding in record.datasets["toy"].findings) == built
    again = hq.rerun_benchmark(tmp_path, {"toy": (X, Y)}, custom=[given, nnx.Linear])
    assert not differing_fits(record, again.record)


def test_a_trained_model_is_saved(tmp_path):
    recipe = dataclasses.replace(RECIPE, monitor="mcc")
    trained = train_model(Network, recipe, KEY, (X[:128], Y[:128]), (X[128:160], Y[128:160]))
    save_model(trained, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz", custom=[Network])
    np.testing.assert_array_equal(loaded.logits(X[:32]), trained.logits(X[:32]))
    assert trained.history.best_score > 0.6


def test_missing_arguments_are_named():
    with pytest.raises(hq.InputError, match=r"functools\.partial"):
        hq.run(experiment(conditions={"nnx": nnx.Linear}))


class Centred(nnx.Module):
    def __init__(self, n_features=30, *, holder=nnx.Variable, rngs):
        self.last, self.mean = nnx.Linear(n_features, 1, rngs=rngs), holder(jnp.zeros(n_features))
        self.dropout, self.label = nnx.Dropout(0.5), nnx.Variable(None)

    def __call__(self, x, train, rngs):
        if train and isinstance(self.mean, nnx.Variable):
            self.mean[...] += x.mean(axis=0)
        elif train:
            self.mean += x.mean(axis=0)
        return self.last(self.dropout(x - self.mean[...], rngs=rngs))


def test_a_variable_is_kept_the_width_is_the_tables_and_the_call_gets_keys():
    model, recipe = NNXModel(Centred), Recipe()
    state = training.init(model, recipe, KEY, X)
    for _ in range(2):
        state, _ = training.step(model, recipe, state, (X + 1, Y))
    np.testing.assert_allclose(state.params["batch_stats"]["mean"], 2 * (X + 1).mean(axis=0), rtol=1e-5)
    apply = jax.jit(lambda key: model.apply(state.params, X, True, rngs={"dropout": key}, mutable=True)[0])
    assert not np.allclose(apply(KEY), apply(jax.random.key(1)))


def test_a_plain_array_that_the_module_assigns_is_refused():
    model = NNXModel(partial(Centred, holder=jnp.asarray))
    with pytest.raises(hq.InputError, match=r"assigns the array mean.*nnx\.Variable"):
        jax.eval_shape(partial(model.init, train=True), KEY, X)


def test_each_circuit_inside_exports_with_its_own_weights_and_inputs():
    model = NNXModel(TwoCircuits)
    trained = training.TrainedModel(model=model, params=jax.jit(model.init)(KEY, X), n_features=4)
    nodes = [as_qnode(trained, device="default.qubit", layer=layer) for layer in (0, 1)]
    total = sum(np.sum(node(circuit_inputs(trained, X[:3], layer=i)), axis=0) for i, node in enumerate(nodes))
    np.testing.assert_allclose(total, trained.logits(X[:3]), atol=1e-5)
    assert to_openqasm(trained, layer=0) != to_openqasm(trained, layer=1)
