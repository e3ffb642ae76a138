import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.data import HoldoutFolds, as_dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import get_baseline, list_baselines, read_result, register_baseline
from hqnn_jax.experiments.designs import baseline_models as registry
from hqnn_jax.models import VQC
from hqnn_jax.records.scores import METRICS
from hqnn_jax.storage import to_json
from hqnn_jax.training import Recipe
from tests.experiments.designs.tables import blobs, line

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

QUICK = ["majority", "nearest_centroid", "logistic_regression", "kernel_ridge", "linear_svm", "rbf_svm"]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {"classification": {}, "regression": {}})


def by_name(result):
    return {row["model"]: row for row in result.rows}


def test_every_classifier_runs_and_learns():
    # Thresholds and early stopping need more than a handful of positive validation rows.
    result = hq.baseline(*blobs((450, 150), shift=3), cv=2)
    rows = by_name(result)
    assert set(rows) == set(list_baselines()) and len(rows) == 9
    assert rows.pop("majority")["fold_scores"] == [0.5, 0.5]
    assert all(row["skipped"] is None and row["mean"] > 0.8 for row in rows.values())
    assert [row["mean"] for row in result.rows] == sorted((row["mean"] for row in result.rows), reverse=True)
    assert (result.metric, result.beats_classical, result.verdict) == ("balanced_accuracy", None, None)


def test_every_regressor_runs_and_mse_ranks_the_lowest_first():
    result = hq.baseline(*line(200), cv=2, metric="mse")
    means = [row["mean"] for row in result.rows]
    assert set(by_name(result)) == set(list_baselines("regression"))
    assert means == sorted(means) and means[-2] < means[-1] / 2
    assert (result.rows[0]["model"], result.rows[-1]["model"]) == ("linear", "mean")
    assert "lower is better" in str(result)


@pytest.mark.parametrize("metric", METRICS["regression"])
def test_each_regression_metric_has_its_direction(metric):
    result = hq.baseline(*line(), LinearRegression(), metric=metric, include=["mean"])
    assert result.rows[0]["model"] == "LinearRegression"
    assert result.beats_classical is True and result.verdict["outcome"] == "better"


@pytest.mark.parametrize("metric", METRICS["binary"])
def test_each_binary_metric_has_its_direction(metric):
    result = hq.baseline(*blobs(shift=8), metric=metric, cv=2, include=["majority", "logistic_regression"])
    # The class shares are perfectly calibrated, and that is all that ECE asks.
    assert result.rows[0]["model"] == ("majority" if metric == "ece" else "logistic_regression")


def test_regression_scores_are_those_of_scikit_learn():
    X, y = line()
    result = hq.baseline(X, y, include="linear")
    folds = [(split.fit, split.test) for split in result.record.datasets["data"].splits]
    expected = cross_val_score(make_pipeline(StandardScaler(), Ridge()), X, y, cv=folds)
    np.testing.assert_allclose(result.rows[0]["fold_scores"], expected, rtol=1e-10)
    assert result.rows[0]["std"] == pytest.approx(expected.std(ddof=1))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("random_forest", RandomForestClassifier), ("boosted_trees", HistGradientBoostingClassifier)],
)
def test_trees_on_churn_score_what_scikit_learn_gives_by_hand(real_data, name, kind):
    from threadpoolctl import threadpool_limits

    result = hq.baseline(real_data / "churn.csv", include=name, cv=2, metric="roc_auc", oversample=False)
    table = pd.read_csv(real_data / "churn.csv").to_numpy(float)
    X, y, expected = table[:, :-1], table[:, -1], []
    for key, fit in result.record.fits.items():
        split = result.record.datasets["churn"].splits[key.split]
        with threadpool_limits(1):
            model = make_pipeline(StandardScaler(), kind(random_state=fit.random_seed))
            probabilities = model.fit(X[split.fit], y[split.fit]).predict_proba(X[split.test])[:, 1]
        expected.append(metrics.roc_auc_score(y[split.test], probabilities))
    np.testing.assert_allclose(result.rows[0]["fold_scores"], expected, atol=1e-3)


@pytest.mark.parametrize("counts", [(190, 10), (190, 15, 15)])
def test_a_model_that_merely_uses_class_weights_does_not_beat_the_table(counts):
    model = LogisticRegression(class_weight="balanced")
    result = hq.baseline(*blobs(counts), model, include=QUICK)
    rows = by_name(result)
    assert not any(row["skipped"] for row in result.rows)
    assert rows["logistic_regression"]["fold_scores"] == rows["LogisticRegression"]["fold_scores"]
    assert result.beats_classical is False and result.verdict["outcome"] != "better"


def test_weights_of_the_model_together_with_smote_are_refused():
    with pytest.raises(hq.InputError, match="oversample"):
        hq.baseline(*blobs(), LogisticRegression(class_weight="balanced"), include=QUICK, oversample=True)


def test_the_recipes_class_weights_reach_every_baseline():
    X, y = blobs((190, 15, 15))
    plain, weighted = (
        by_name(hq.baseline(X, y, include=QUICK[2:], oversample=False, recipe=Recipe(class_weight=weights)))
        for weights in (None, "balanced")
    )
    assert all(weighted[name]["mean"] > plain[name]["mean"] + 0.1 for name in plain)


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "mcc"])
def test_the_threshold_is_the_best_for_the_ranking_metric(metric):
    function = {"mcc": metrics.matthews_corrcoef}.get(metric) or getattr(metrics, f"{metric}_score")
    X, y = blobs((170, 30), shift=0.8)
    record = hq.baseline(
        X, y, include="logistic_regression", metric=metric, cv=2, recipe={"smooth_threshold": False}
    ).record
    for key, fit in record.fits.items():
        truth, p = (
            y[record.datasets["data"].splits[key.split].validation],
            1 / (1 + np.exp(-fit.validation_logits)),
        )
        assert function(truth, p >= fit.threshold) == pytest.approx(max(function(truth, p >= t) for t in p))


@pytest.mark.parametrize("counts", [(90, 30), (30, 90), (20, 80, 20)])
def test_the_majority_stays_the_majority_under_oversampling(counts):
    result = hq.baseline(*blobs(counts), include="majority", metric="accuracy", oversample=True)
    assert result.rows[0]["mean"] == pytest.approx(max(counts) / sum(counts))


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("no luck")


def needs_a_package():
    import a_package_that_is_absent

    return a_package_that_is_absent.Model()


def test_a_baseline_that_cannot_run_is_listed_with_its_reason_and_survives_in_the_record(tmp_path):
    register_baseline("absent", needs_a_package)
    register_baseline("broken", Broken)
    register_baseline("small", SVC(), max_rows=100)
    register_baseline("narrow", VQC(Circuit(2)))
    register_baseline("neighbours", lambda: KNeighborsClassifier(3))
    include = ["absent", "broken", "small", "narrow", "neighbours", "majority"]
    result = hq.baseline(*blobs(), LogisticRegression, include=include, oversample=True, record_path=tmp_path)
    reasons = {row["model"]: row["skipped"] for row in result.rows[3:]}
    assert "a_package_that_is_absent" in reasons["absent"]
    assert reasons["broken"] == "5 of 5 fits failed: RuntimeError: no luck"
    assert "after oversampling are more than its limit of 100" in reasons["small"]
    assert "takes 2 inputs" in reasons["narrow"]
    assert all(np.isnan(row["mean"]) and row["rank"] is None for row in result.rows[3:])
    assert set(result.verdict["against"]) == {"neighbours", "majority"}
    assert "4 did not run" in result.verdict["sentence"] and "no luck" in str(result)
    registry._registered["classification"].clear()
    assert to_json(read_result(hq.load_record(tmp_path)).to_dict()) == to_json(result.to_dict())


def test_kernel_methods_are_skipped_on_too_many_rows():
    result = hq.baseline(*blobs((20_000, 100)), include=["kernel_ridge", "rbf_svm"], oversample=True)
    assert [row["model"] for row in result.rows if "max_samples" in row["skipped"]] == [
        "kernel_ridge",
        "rbf_svm",
    ]
    assert "No baseline could run" in str(result)


def test_a_metric_of_probabilities_skips_those_without():
    rows = by_name(hq.baseline(*blobs(), include=["rbf_svm", "majority"], metric="brier"))
    assert "no probabilities" in rows["rbf_svm"]["skipped"]
    assert rows["majority"]["mean"] == pytest.approx(0.25 * 0.75, abs=1e-3)


def test_a_subsample_is_stratified_noted_and_repeatable(tmp_path):
    X, y = blobs((900, 100))
    result = hq.baseline(X, y, include=QUICK[:4], max_samples=200, record_path=tmp_path)
    tested = np.concatenate([split.test for split in result.record.datasets["data"].splits])
    assert len(set(tested)) == 200 and y[tested].sum() == 20
    assert "stratified subsample: 200 of 1,000 rows" in str(result)
    again = hq.rerun_benchmark(tmp_path, {"data": (X, y)})
    assert [row["fold_scores"] for row in again.rows] == [row["fold_scores"] for row in result.rows]
    assert "subsample" not in str(hq.baseline(X, y, include="majority", max_samples=5000))


def test_preprocess_is_for_the_model_alone_and_a_dataset_needs_no_y():
    result = hq.baseline(as_dataset(blobs(), name="mine"), model=SVC(), preprocess=PCA(1), include="rbf_svm")
    assert {key.condition: fit.n_features for key, fit in result.record.fits.items()} == {
        "SVC": 1,
        "rbf_svm": 3,
    }
    assert json.loads(to_json(result.to_dict()))["model_name"] == "SVC"


def test_the_task_can_be_named():
    X, y = blobs((40, 40, 40))
    assert hq.baseline(X, y, task="regression", include="mean").metric == "r2"
    assert hq.baseline(X, y, task="classification", include="majority").rows[0]["mean"] == pytest.approx(
        1 / 3
    )
    assert (
        hq.baseline(X, y > 1, task="classification", include="majority").record.datasets["data"].task
        == "binary"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["random-forest"]}, "did you mean 'random_forest'"),
        ({"include": []}, "names no baseline"),
        ({"metric": "mse"}, "Unknown binary metric"),
        ({"task": "regresion"}, "did you mean 'regression'"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 40}, "at most 30 folds"),
        ({"cv": KFold()}, "no validation rows"),
        ({"cv": HoldoutFolds(), "max_samples": 100}, "share their test rows"),
        ({"max_samples": 10}, "raise max_samples"),
        ({"max_samples": 1}, "raise max_samples"),
        ({"model": "forest"}, "Linen module or a scikit-learn estimator"),
        ({"model": SVC(), "metric": "log_loss"}, "no predict_proba"),
        ({"model": VQC(Circuit(2)), "include": "majority"}, "takes 2 inputs"),
        ({"preprocess": PCA(1)}, "pass model too"),
        ({"alpha": 5, "include": "majority"}, "alpha must lie"),
        ({"y": None}, "Pass X and y"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        hq.baseline(**dict(zip("Xy", blobs(), strict=True)) | options)


def test_the_registry_keeps_its_built_ins_whole():
    get_baseline("rbf_svm").set_params(C=1e-9)
    assert get_baseline("rbf_svm").C == 1
    with pytest.raises(InputError, match="built-in"):
        register_baseline("rbf_svm", SVC())
    with pytest.raises(InputError, match="A learner is"):
        register_baseline("mine", 3)
    with pytest.raises(KeyError, match="did you mean 'svr'"):
        get_baseline("SVR", "regression")
    register_baseline("plain", LinearRegression, task="regression")
    assert list_baselines("regression")[-1] == "plain" and "plain" not in list_baselines("multiclass")
