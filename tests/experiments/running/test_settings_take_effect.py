"""A setting takes effect, is refused, or is named in a warning."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from imblearn.pipeline import make_pipeline as resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hqnn_jax as hq
from hqnn_jax import Condition, Folds, Tuning
from hqnn_jax.circuits import Backend
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import load_experiment, register_baseline
from hqnn_jax.experiments.designs import baseline_models as registry
from hqnn_jax.experiments.designs import comparison as benchmark
from hqnn_jax.experiments.designs import fraud, reducers
from hqnn_jax.training import SPSA, Recipe, train
from tests.experiments.toys import HYBRID, NETWORK, experiment, table, without_fits

X, Y = table()
DATA = {
    "binary": as_dataset((X, Y)),
    "multiclass": as_dataset((X, np.arange(len(Y)) % 3), task="multiclass"),
    "regression": as_dataset((X, X[:, 0] + Y), task="regression"),
}
READY_MADE = Recipe(optimizer=optax.adam(0.01))
LOGISTIC = LogisticRegression()


def unused(conditions, data=DATA["binary"], **options):
    record = without_fits(experiment({"toy": data}, conditions=conditions, **options))
    return [f.message for f in record.datasets["toy"].findings if f.code == "UNUSED_SETTING"]


def logits(learner, data=DATA["binary"], **recipe):
    condition = Condition(learner, recipe=Recipe(**recipe), oversample=False, max_splits=1)
    [fit] = hq.run(experiment({"toy": data}, conditions={"m": condition})).fits.values()
    assert fit.status == "ok", fit.traceback
    return fit.test_logits


@pytest.mark.parametrize("task", DATA)
def test_ordinary_settings_get_no_warning(task):
    shared = Recipe(lr=0.05, max_epochs=7, monitor="mcc")
    conditions = {"a": Condition(HYBRID, recipe=shared), "b": Condition(LOGISTIC, recipe=shared)}
    assert unused(conditions | {"c": NETWORK, "d": Condition(NETWORK, recipe=READY_MADE)}, DATA[task]) == []


@pytest.mark.parametrize(
    ("learner", "task", "settings", "words"),
    [
        (NETWORK, "binary", {"lr": 0.1, "optimizer": optax.sgd(1.0)}, "lr has no effect"),
        (NETWORK, "binary", {"loss": "cross_entropy", "focal_gamma": 1}, "focal_gamma has no effect"),
        (NETWORK, "binary", {"class_weight": [1, 2], "focal_alpha": 0.5}, "class_weight replaces it"),
        (NETWORK, "binary", {"class_weight": "balanced"}, "After SMOTE"),
        (NETWORK, "multiclass", {"focal_alpha": 0.5}, "for two classes"),
        (NETWORK, "regression", {"class_weight": "balanced"}, "no classes"),
        (LOGISTIC, "multiclass", {"threshold_grid": [0.5]}, "threshold_grid has no effect"),
        (LOGISTIC, "binary", {"lr": 0.1, "patience": None}, "the recipe's lr, patience."),
        (LogisticRegression(class_weight="balanced"), "binary", {"class_weight": [1, 2]}, "multiply"),
        (HYBRID.clone(backend=Backend(diff_method="adjoint")), "binary", {"optimizer": "spsa"}, "SPSA"),
    ],
)
def test_an_unused_setting_is_named(learner, task, settings, words):
    [message] = unused({"m": Condition(learner, recipe=Recipe(**settings))}, DATA[task])
    assert words in message and "'m'" in message


def test_tuning_names_what_it_leaves_out():
    fewer, skipped = unused({"net": NETWORK, "logistic": LOGISTIC}, tuning=Tuning(5, {"lr": [0.1, 0.2]}))
    assert "n_trials is 5, but every model gets 2" in fewer
    assert "'logistic'" in skipped and "untuned" in skipped and "'net'" not in skipped


def test_a_rate_that_cannot_vary_is_refused():
    conditions = {"a": NETWORK, "b": Condition(NETWORK, recipe=READY_MADE)}
    with pytest.raises(hq.InputError, match="optimizer of 'b'"):
        experiment(conditions=conditions, tuning=Tuning(2, {"lr": [0.1, 0.2]}))
    with pytest.raises(hq.InputError, match="lr cannot vary"):
        hq.search(X, Y, recipe=READY_MADE, lr=[0.1, 0.2])
    assert unused(conditions, tuning=Tuning(1, {"a": {"lr": [0.1]}, "b": {"patience": [2]}})) == []


@pytest.mark.parametrize(
    ("task", "weights"), [("binary", "balanced"), ("binary", {0: 3.0}), ("multiclass", {1: 3.0})]
)
def test_class_weights_equal_those_of_scikit_learn(task, weights):
    expected = logits(LogisticRegression(class_weight=weights), DATA[task])
    assert not np.allclose(expected, logits(LOGISTIC, DATA[task]), atol=0.1)
    piped = make_pipeline(FunctionTransformer(), make_pipeline(LOGISTIC))
    for learner in (LOGISTIC, piped, GridSearchCV(piped, {}, cv=2)):
        np.testing.assert_allclose(logits(learner, DATA[task], class_weight=weights), expected, atol=1e-6)


@pytest.mark.parametrize("learner", [LOGISTIC, NETWORK])
def test_a_weight_for_no_class_is_refused(learner):
    with pytest.raises(hq.InputError, match="weight for class 2, but only 2 classes"):
        logits(learner, class_weight={1: 1.0, 2: 5.0})


def test_a_failed_fit_keeps_its_traceback(tmp_path):
    learner = resampling_pipeline(RandomUnderSampler(), LOGISTIC)
    failing = Condition(learner, recipe=Recipe(class_weight=[1, 2]), max_splits=1)
    hq.run(experiment(conditions={"m": failing}), tmp_path)
    [fit] = hq.load_record(tmp_path).fits.values()
    assert "resamples" in fit.reason and "in fit_estimator" in fit.traceback


def test_baseline_keeps_a_monitor_that_was_named():
    def monitor(recipe):
        result = hq.baseline(X, Y, LOGISTIC, include="majority", recipe=recipe, cv=Folds(3))
        conditions = result.record.settings["conditions"].values()
        [name] = {condition["arguments"]["recipe"]["arguments"]["monitor"] for condition in conditions}
        return name

    assert monitor(replace(Recipe(monitor="mcc"), threshold_grid=[0.5])) == "mcc"
    assert monitor(replace(Recipe(), threshold_grid=[0.5])) == "balanced_accuracy"


def test_a_baseline_that_loses_its_settings_is_named(monkeypatch, caplog):
    monkeypatch.setitem(registry._registered, "classification", {})
    register_baseline("mine", Condition(LOGISTIC, recipe=Recipe(class_weight=[1, 9]), oversample=False))
    hq.baseline(X, Y, include="mine", cv=3)
    assert "'mine' loses its own class_weight, oversample" in caplog.text


def test_noise_options_without_levels_get_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(benchmark, "run", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hq.run_benchmark({"toy": (X, Y)}, HYBRID, noise_position="end")
    assert "no effect without noise_levels" in caplog.text
    with pytest.raises(hq.InputError, match="Unknown channel"):
        hq.run_benchmark({"toy": (X, Y)}, HYBRID, noise_channel="typo")


def test_flags_of_an_absent_hybrid_get_a_warning(capsys):
    flags = "--no-hybrid --include majority --folds 3 --qubits 3 --epochs 5 --margin 0.1"
    assert main(["baseline", "breast-cancer", *flags.split()]) == 0
    said = " ".join(capsys.readouterr().err.split())
    assert "options of the model have no effect" in said and "no effect: max_epochs, margin" in said


def test_train_model_names_an_unused_setting(monkeypatch):
    monkeypatch.setattr(train, "_train", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="lr has no effect"), pytest.raises(ZeroDivisionError):
        train.train_model(NETWORK, replace(READY_MADE, lr=0.5), jax.random.key(0), (X, Y), (X, Y))


def test_a_control_in_a_file_keeps_the_rest_of_its_recipe(tmp_path):
    (tmp_path / "e.toml").write_text("""
        recipe = { max_epochs = 7 }
        datasets.cancer = "breast-cancer"
        conditions.hybrid = { learner = "SerialHybrid", recipe = { lr = 0.3, optimizer = {} } }
        conditions.control = { matched_to = "hybrid", recipe = { patience = 2 } }
    """)
    recipe = load_experiment(tmp_path / "e.toml").conditions["control"].recipe
    assert recipe == Recipe(max_epochs=7, lr=0.3, optimizer=SPSA(), patience=2)


def test_the_studies_name_unused_options(monkeypatch, caplog):
    def warnings_of(module, study, **options):
        caplog.clear()
        monkeypatch.setattr(module, "run", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            study("breast-cancer", **options)
        return [message.split()[0] for message in caplog.messages]

    sizes = {"n_trees": 5, "exploratory_splits": 2}
    assert warnings_of(reducers, reducers.reducer_study, **sizes) == []
    unused_sizes = warnings_of(
        reducers, reducers.reducer_study, reducers="pca", exploratory_qubits=(), **sizes
    )
    assert unused_sizes == ["n_trees", "exploratory_splits"]
    options = {"threshold_rules": "exhaustive", "recipe": Recipe(threshold_grid=[0.5])}
    assert warnings_of(fraud, fraud.fraud_study, **options) == ["threshold_grid"]


def test_text_is_no_switch():
    with pytest.raises(hq.InputError, match="True or False"):
        Condition(NETWORK, oversample="false")
