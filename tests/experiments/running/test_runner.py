import subprocess
import sys
import warnings
from dataclasses import replace

import flax.linen as nn
import jax
import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from hqnn_jax import Condition, Experiment, Folds, InputError, Tuning, load_record, run, training
from hqnn_jax.circuits import Circuit
from hqnn_jax.data import PCAReducer
from hqnn_jax.evaluation import find_optimal_threshold
from hqnn_jax.experiments import FitKey
from hqnn_jax.experiments.running import batching
from hqnn_jax.models import SerialHybrid
from tests.experiments.toys import (
    HYBRID,
    NETWORK,
    RECIPE,
    assert_same_fits,
    experiment,
    table,
    watch_training,
)


@pytest.fixture(scope="module")
def record():
    return run(experiment(n_seeds=2))


def assert_close_fits(first, second):
    assert first.fits.keys() == second.fits.keys()
    for key, fit in first.fits.items():
        assert fit.status == "ok", fit.reason
        assert fit.epochs == second.fits[key].epochs
        np.testing.assert_allclose(fit.test_logits, second.fits[key].test_logits, atol=1e-4)


def test_scores_are_scikit_learns_on_the_stored_logits(record):
    data = record.datasets["toy"]
    oracles = {"mcc": metrics.matthews_corrcoef, "f1": metrics.f1_score, "accuracy": metrics.accuracy_score}
    oracles |= {"precision": metrics.precision_score, "recall": metrics.recall_score}
    soft = {"pr_auc": metrics.average_precision_score, "roc_auc": metrics.roc_auc_score}
    soft |= {"brier": metrics.brier_score_loss, "log_loss": metrics.log_loss}
    for name, oracle in (oracles | soft).items():
        scores = record.scores(name)["toy"]
        assert scores.shape == (2, 4, 2)
        for key, fit in record.fits.items():
            p = 1 / (1 + np.exp(-fit.test_logits.astype(float)))
            expected = oracle(data.y[data.splits[key.split].test], p if name in soft else p >= fit.threshold)
            assert scores[record.conditions.index(key.condition), key.split, key.seed] == pytest.approx(
                expected
            )


def test_a_fit_equals_the_same_steps_done_by_hand():
    X, y = table()
    conditions = {"logistic": LogisticRegression(), "network": NETWORK}
    conditions = {
        name: Condition(c, recipe=vars(RECIPE) | {"smooth_threshold": False})
        for name, c in conditions.items()
    }
    record = run(experiment(conditions=conditions))
    fit_rows, validation, test = record.datasets["toy"].splits[2]
    X = StandardScaler().fit(X[fit_rows]).transform(X)

    logistic, by_hand = (
        record.fits[FitKey("toy", "logistic", 2)],
        LogisticRegression().fit(X[fit_rows], y[fit_rows]),
    )
    np.testing.assert_allclose(logistic.test_logits, by_hand.decision_function(X[test]), atol=1e-8)
    best = find_optimal_threshold(y[validation], by_hand.predict_proba(X[validation])[:, 1])
    assert logistic.threshold == pytest.approx(best.threshold)

    network = record.fits[FitKey("toy", "network", 2)]
    assert network.random_seed == logistic.random_seed
    key = jax.random.key(network.random_seed)
    fitted = training.fit(NETWORK, RECIPE, key, (X[fit_rows], y[fit_rows]), (X[validation], y[validation]))
    np.testing.assert_allclose(network.test_logits, NETWORK.apply(fitted.params, X[test]), atol=1e-4)


def test_adding_a_dataset_seed_or_condition_changes_no_other_fit(record):
    fewer = run(experiment(conditions={"network": Condition(NETWORK, recipe=RECIPE)}), n_jobs=1)
    more = run(experiment({"other": table(1), "toy": table()}, n_seeds=3), n_jobs=3)
    assert_same_fits(fewer, record)
    assert_same_fits(record, more)
    assert len({fit.random_seed for fit in record.fits.values()}) == 4 * 2


def test_renaming_a_dataset_changes_no_score(record):
    renamed = run(experiment({"renamed": table()}, n_seeds=2))
    np.testing.assert_array_equal(renamed.scores()["renamed"], record.scores()["toy"])


@pytest.mark.slow
def test_vmapped_fits_equal_the_same_fits_one_by_one():
    hybrids = experiment(conditions={"hybrid": Condition(HYBRID, recipe=RECIPE)}, n_seeds=2)
    batched = run(hybrids, fits_per_batch=5)
    assert batched.execution["fits_per_batch"] == 5
    assert_close_fits(batched, run(hybrids))


@pytest.mark.slow
def test_fits_spread_over_devices_that_do_not_divide_them(tmp_path, record):
    script = f"""
import jax
jax.config.update("jax_num_cpu_devices", 3)
import hqnn_jax
from hqnn_jax.experiments.running import module_fits
from tests.experiments.toys import experiment
train = module_fits.run_epochs
def train_and_check(*arguments, **options):
    progress = train(*arguments, **options)
    assert [shard.data.shape for shard in progress.epoch.addressable_shards] == [(1,)] * 3
    return progress
module_fits.run_epochs = train_and_check
hqnn_jax.run(experiment(n_seeds=2), {str(tmp_path)!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    sharded = load_record(tmp_path)
    assert sharded.execution["fits_per_batch"] == 3
    assert_close_fits(sharded, record)


def test_unequal_folds_seeds_and_learning_rates_share_one_compilation(monkeypatch):
    compiled, compile_program = [], batching.Batcher._compile
    monkeypatch.setattr(
        batching.Batcher, "_compile", lambda *args: compiled.append(args[2]) or compile_program(*args)
    )
    record = run(experiment(n_seeds=2, tuning=Tuning(2, {"lr": [0.01, 0.1]})))
    assert len({len(split.test) for split in record.datasets["toy"].splits}) > 1
    assert sorted(function.__name__ for function in compiled) == ["_advance", "_score", "_start_on_row"]


def test_the_chosen_trial_is_the_one_that_trains():
    tuned = run(experiment(tuning=Tuning(2, {"lr": [0.0, 0.05]})))
    assert [choice["chosen"] for choice in tuned.tuning_choices()] == [{"lr": 0.05}] * 4
    idle = {"network": Condition(NETWORK, recipe=replace(RECIPE, lr=0.0))}
    retuned = run(experiment(conditions=idle, tuning=Tuning(2, {"lr": [0.0, 0.05]})))
    assert_same_fits(retuned, tuned)


def test_several_classes_and_regression():
    conditions = {"network": Condition(NETWORK, recipe=RECIPE), "logistic": LogisticRegression()}
    wine = run(Experiment({"wine": load_wine(return_X_y=True)}, conditions, splits=Folds(3)))
    assert wine.scores("mcc")["wine"].mean(axis=(1, 2)).min() > 0.8

    X, y = load_diabetes(return_X_y=True)
    conditions["logistic"] = LinearRegression()
    diabetes = run(Experiment({"diabetes": (X, y)}, conditions, splits=Folds(3)))
    assert diabetes.scores("r2")["diabetes"][0].mean() > 0.35
    split = diabetes.datasets["diabetes"].splits[0]
    predicted = LinearRegression().fit(X[split.fit], y[split.fit]).predict(X[split.test])
    expected = metrics.mean_squared_error(y[split.test], predicted)
    assert diabetes.scores("mse")["diabetes"][1, 0, 0] == pytest.approx(expected)


def test_float64_reaches_the_threads():
    with jax.enable_x64():
        record = run(experiment())
    assert record.execution["precision"] == "float64"
    assert record.fits[FitKey("toy", "network", 0)].test_logits.dtype == np.float64


def test_a_learner_that_only_ranks_has_no_calibration_score():
    record = run(experiment(conditions={"svm": Condition(LinearSVC(), max_splits=3)}))
    assert np.isnan(record.scores("brier")["toy"]).all()
    assert np.isnan(record.scores("roc_auc")["toy"][0, :, 0]).tolist() == [False, False, False, True]


class TwoOutputs(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": {"wide": SerialHybrid(Circuit(40, 12))}}, "qubits|memory"),
        ({"conditions": {"pca": Condition(LogisticRegression(), preprocess=PCAReducer(9))}}, "rank"),
        ({"conditions": {"pca": Condition(LogisticRegression(), preprocess=PCA(9))}}, "n_components"),
        ({"conditions": {"two": TwoOutputs()}}, "2 outputs per row"),
        (
            {"datasets": {"toy": table(n_rows=32)}, "conditions": {"m": Condition(NETWORK, oversample=True)}},
            "SMOTE needs 6",
        ),
        ({"datasets": {"toy": table(n_rows=12)}}, "fewer folds|--folds"),
        ({"n_seeds": 10**7}, "limit is 1,000,000"),
        ({"tuning": Tuning(2, {"netwrk": {"lr": [0.1]}})}, "did you mean 'network'"),
    ],
)
def test_what_cannot_run_is_refused_before_any_training(options, message, monkeypatch, tmp_path):
    trained = watch_training(monkeypatch)
    with pytest.raises(InputError, match=message):
        run(experiment(**options), tmp_path / "record")
    assert trained == []
    assert not (tmp_path / "record").exists()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tuning(2, {"n_qubits": [2, 4]}), "Unknown tunable setting 'n_qubits'"),
        (lambda: Tuning(2, {"lr": []}), "no value"),
        (lambda: Tuning(2, {"lr": [-1.0]}), "lr must be"),
        (lambda: Condition(LogisticRegression), "pass an instance"),
        (lambda: Experiment(table(), {"a": NETWORK}), "datasets must be a mapping"),
        (lambda: experiment(splits=5), "Folds"),
    ],
)
def test_bad_settings_name_their_remedy(build, message):
    with pytest.raises(InputError, match=message):
        build()


class _EmptiesTheFilters(LogisticRegression):
    """Leaves the warning filters as two forests on two threads can."""

    def fit(self, X, y):
        warnings.resetwarnings()
        warnings.warn("hidden by the caller", DeprecationWarning, stacklevel=1)
        warnings.warn("meant for the caller", UserWarning, stacklevel=1)
        RandomForestClassifier(2).fit(X, y)
        return super().fit(X, y)


def test_threads_leave_the_callers_warning_filters_in_force():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("ignore", DeprecationWarning)
        before = list(warnings.filters)
        run(experiment(conditions={"careless": _EmptiesTheFilters()}))
        assert warnings.filters == before
    assert {str(warning.message) for warning in shown} == {"meant for the caller"}
