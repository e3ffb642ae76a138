"""A resume and a rerun go by what the user's code does, however that came to change."""

import json
import os
import subprocess
import sys

import flax.linen as nn
import optax
import pennylane as qml
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import fbeta_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from hqnn_jax import Condition, Folds, InputError, Tuning, decide, rerun_benchmark, run
from hqnn_jax.circuits import Backend, Circuit, CircuitFunction
from hqnn_jax.experiments.running.own_code import behaviour_of
from hqnn_jax.settings import describe, versions
from hqnn_jax.training import Recipe
from tests.experiments.toys import NETWORK, assert_same_fits, experiment, table, watch_training
from tests.records.test_folder import contents

SHORT = Recipe(max_epochs=2, batch_size=64)
OUTSIDE = {"n": 1}


def single(condition, **options):
    return experiment(conditions={"own": condition}, splits=Folds(2), **options)


def linear(step):
    return Condition(LogisticRegression(), preprocess=step)


def columns(count):
    return lambda x: x[:, :count]


def noise(p, gate=qml.RX):
    return qml.NoiseModel({qml.noise.op_eq(gate): qml.noise.partial_wires(qml.DepolarizingChannel, p)})


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x * OUTSIDE["n"])


TRACED = {
    "optimiser": lambda n: Recipe(optimizer=[optax.sgd, optax.adam][n - 1](0.1)),
    "factory": lambda n: Recipe(optimizer=lambda lr: optax.adamw(lr, b1=0.4 * n)),
    "late in a schedule": lambda n: Recipe(lr=optax.piecewise_constant_schedule(0.1, {10**6: 0.1 * n})),
    "schedule inside": lambda n: Recipe(optimizer=optax.adam(optax.cosine_decay_schedule(0.1, 1000 * n))),
    "metric": lambda n: Recipe(metric=lambda y, labels: fbeta_score(y, labels, beta=1 + n / 100)),
    "noise level": lambda n: Backend(noise=noise(1e-6 * n)),
    "noisy gate": lambda n: Backend(noise=noise(0.1, [qml.RX, qml.RY][n - 1])),
    "ansatz": lambda n: Circuit(2, entangler=lambda weights, wires: qml.RX(n * weights[0, 0, 0], 0)),
    "circuit": lambda n: CircuitFunction(
        lambda x, w, wires: qml.RY(n * x[0] + w[0], 0) and None, n_qubits=1, weight_shape=(1,)
    ),
}
UNTRACED = {
    "preprocessing": lambda: linear(FunctionTransformer(lambda x: x[:, : OUTSIDE["n"]])),
    "module": lambda: Condition(Scaled(), recipe=SHORT),
    "loss": lambda: Condition(
        NETWORK,
        recipe=Recipe(
            max_epochs=2, loss=lambda z, y: optax.sigmoid_binary_cross_entropy(z * OUTSIDE["n"], y)
        ),
    ),
    "fitted step": lambda: make_pipeline(
        FrozenEstimator(StandardScaler().fit(table(OUTSIDE["n"])[0])), LogisticRegression()
    ),
}


def traced(name, n):
    return describe(TRACED[name](n), behaviour=behaviour_of)


@pytest.mark.parametrize("name", TRACED)
def test_what_can_be_traced_is_told_apart_without_training(name):
    assert traced(name, 1) == traced(name, 1) != traced(name, 2)


@pytest.mark.slow
def test_a_trace_is_the_same_in_another_process():
    script = f"import json, {__name__} as t; print(json.dumps([t.traced(name, 1) for name in t.TRACED]))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert json.loads(printed) == [traced(name, 1) for name in TRACED]


@pytest.mark.parametrize("name", UNTRACED)
def test_a_resume_trains_one_fit_again_and_is_refused_if_that_differs(name, tmp_path, monkeypatch, caplog):
    condition = UNTRACED[name]()
    first = run(single(condition), tmp_path)
    before, trained = contents(tmp_path), watch_training(monkeypatch)
    assert_same_fits(first, run(single(UNTRACED[name]()), tmp_path))
    assert (len(trained), caplog.records) == (1, [])
    monkeypatch.setitem(OUTSIDE, "n", 2)
    with pytest.raises(InputError, match="a saved fit of 'own' now comes out differently"):
        run(single(UNTRACED[name]() if name == "fitted step" else condition, n_seeds=3), tmp_path)
    assert (len(trained), contents(tmp_path)) == (2, before)


def test_code_that_is_written_otherwise_or_counts_its_calls_resumes(tmp_path):
    calls = []
    first = run(single(linear(FunctionTransformer(lambda x: x[:, :2]))), tmp_path)
    counting = FunctionTransformer(lambda rows: calls.append(1) or rows[:, [0, 1]])
    assert_same_fits(first, run(single(linear(counting), n_seeds=2), tmp_path))


def test_each_function_of_a_search_space_is_tried_and_checked(tmp_path):
    def tuned(*counts):
        space = {"own": {"functiontransformer__func": [columns(count) for count in counts]}}
        learner = make_pipeline(FunctionTransformer(), LogisticRegression())
        return single(Condition(learner), tuning=Tuning(2, space, inner_folds=2))

    scores = run(tuned(2, 1), tmp_path).trial_scores("toy", "own", 0)
    assert len(set(scores)) == 2
    with pytest.raises(InputError, match="comes out differently"):
        run(tuned(2, 4), tmp_path)


def test_rounds_check_the_code_of_their_last_models_before_they_train(tmp_path, monkeypatch):
    def decided(count, max_fits):
        options = {"control": LogisticRegression(C=0.01), "splits": Folds(4), "record_path": tmp_path}
        context = {"own": linear(FunctionTransformer(columns(count)))}
        decide({"toy": table()}, LogisticRegression(), context=context, max_fits=max_fits, **options)

    decided(1, 16)
    trained = watch_training(monkeypatch)
    with pytest.raises(InputError, match="a saved fit of 'own'"):
        decided(2, 64)
    assert [key.condition for key in trained] == ["own"]


def test_after_a_change_of_packages_every_condition_is_checked(tmp_path, monkeypatch, caplog):
    run(single(LogisticRegression()), tmp_path)
    now, trained = versions.package_versions() | {"scikit-learn": "9.0"}, watch_training(monkeypatch)
    monkeypatch.setattr(versions, "package_versions", lambda: now)
    assert list(run(single(LogisticRegression(), n_seeds=2), tmp_path).execution["resumed_with"]) == [
        "scikit-learn"
    ]
    assert (len(trained), caplog.records) == (1 + 2, [])
    rerun_benchmark(tmp_path, {"toy": table()})
    assert "is now 9.0. Another version can round differently" in caplog.text
    fit = LogisticRegression.fit
    monkeypatch.setattr(LogisticRegression, "fit", lambda self, *rows: fit(self.set_params(C=0.1), *rows))
    with pytest.raises(InputError, match=r"comes out differently, so scikit-learn was .* and is now 9\.0"):
        run(single(LogisticRegression(), n_seeds=3), tmp_path)


def test_a_rerun_takes_neither_our_class_nor_other_code_for_the_users():
    class MLP(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(1)(x)

    steps = [columns(2), columns(3)]
    conditions = {"own": Condition(MLP(), recipe=SHORT), "ours": Condition(NETWORK, recipe=SHORT)}
    conditions |= {f"step{place}": linear(FunctionTransformer(step)) for place, step in enumerate(steps)}
    record, data = run(experiment(conditions=conditions, splits=Folds(2))), {"toy": table()}
    with pytest.raises(InputError, match=r"custom=\[MLP\]"):
        rerun_benchmark(record, data)
    assert_same_fits(record, rerun_benchmark(record, data, custom=[MLP, FunctionTransformer, *steps]).record)
    with pytest.raises(InputError, match="the code of 'step1' does something else"):
        rerun_benchmark(record, data, custom=[MLP, FunctionTransformer, steps[0], columns(4)])


def test_a_rerun_sees_a_change_that_its_first_epoch_would_not_show():
    late = [TRACED["late in a schedule"](n).lr for n in (1, 2)]
    record = run(single(Condition(NETWORK, recipe=Recipe(max_epochs=1, lr=late[0]))))
    with pytest.raises(InputError, match="does something else"):
        rerun_benchmark(record, {"toy": table()}, custom=late[1:])
