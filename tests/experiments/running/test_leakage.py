import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from hqnn_jax import Condition, Folds, InputError, Tuning, run, run_benchmark
from hqnn_jax.data import Split, as_dataset
from hqnn_jax.experiments import MatchedControl
from tests.experiments.toys import HYBRID, NETWORK, RECIPE, GivenSplits, experiment, table


def with_other_test_rows(X, y, split):
    X, y = X.copy(), y.copy()
    X[split.test] = 1000 * np.random.default_rng(1).normal(size=X[split.test].shape)
    X[split.test[0], 0] = np.nan
    y[split.test] = 1 - y[split.test]
    return X, y


def assert_same_training(first, second):
    assert first.fits.keys() == second.fits.keys()
    for key, fit in first.fits.items():
        assert fit.status == "ok", fit.reason
        for name in ("validation_logits", "losses", "validation_scores", "threshold", "epochs"):
            np.testing.assert_array_equal(
                getattr(fit, name), getattr(second.fits[key], name), f"{key} {name}"
            )
        is_tuning_fit = key.trial is not None
        assert np.array_equal(fit.test_logits, second.fits[key].test_logits) == is_tuning_fit


def test_changing_a_folds_test_rows_changes_nothing_fitted_in_it():
    X, y = table()
    X[::7, 1] = np.nan
    split = Folds(4).split(as_dataset((X, y)), 0)[1]
    conditions = {
        "hybrid": Condition(HYBRID, recipe=RECIPE),
        "control": Condition(MatchedControl(HYBRID), recipe=RECIPE),
        "reduced": Condition(LogisticRegression(), preprocess=PCA(2)),
        "forest": RandomForestClassifier(5),
    }
    records = [
        run(experiment({"toy": data}, conditions=conditions, splits=GivenSplits([split])))
        for data in [(X, y), with_other_test_rows(X, y, split)]
    ]
    assert_same_training(*records)


def test_tuning_never_sees_outer_test_rows_and_is_equal_for_all_models():
    X, y = table()
    split = Folds(4).split(as_dataset((X, y)), 0)[0]
    conditions = dict.fromkeys(("first", "second"), Condition(NETWORK, recipe=RECIPE))
    tuning = Tuning(
        3, {"first": {"lr": [0.0, 0.05]}, "second": {"lr": [0.001, 0.01, 0.03, 0.1]}}, inner_folds=3
    )
    record, changed = (
        run(experiment({"toy": data}, conditions=conditions, splits=GivenSplits([split]), tuning=tuning))
        for data in [(X, y), with_other_test_rows(X, y, split)]
    )
    assert_same_training(record, changed)
    assert record.tuning_choices() == changed.tuning_choices()

    inner = record.datasets["toy"].inner_splits[0]
    for fold in inner:
        assert sorted(np.concatenate(fold)) == sorted([*split.fit, *split.validation])
    tried = {
        name: sorted(key[4:] for key in record.fits if key.condition == name and key.trial is not None)
        for name in conditions
    }
    assert tried["first"] == tried["second"] == [(trial, fold) for trial in range(2) for fold in range(3)]
    assert record.chosen_settings("toy", "first", 0) == {"lr": 0.05}


def test_shuffled_labels_score_near_zero():
    X, y = table()
    shuffled = {f"shuffle {seed}": (X, np.random.default_rng(seed).permutation(y)) for seed in range(5)}
    result = run_benchmark(shuffled, HYBRID, n_splits=4, recipe=RECIPE)
    # One MCC over 5 × 203 independent rows has a standard error of 0.031.
    for model in ("hybrid", "control"):
        assert abs(np.mean([row["mcc_mean"] for row in result.rows if row["model"] == model])) < 0.1
    assert {verdict["outcome"] for verdict in result.verdicts.values()} == {"inconclusive"}


def test_oversampling_does_not_help_a_model_that_memorises():
    X, y = table(signal=0, n_rows=2000)
    record = run(experiment({"noise": (X, y)}, conditions={"nearest": KNeighborsClassifier(1)}))
    assert abs(record.scores("mcc")["noise"].mean()) < 0.07


def test_each_real_row_is_predicted_once_per_repeat():
    record = run(experiment(conditions={"logistic": LogisticRegression()}, splits=Folds(4, repeats=2)))
    splits = record.datasets["toy"].splits
    assert np.bincount(np.concatenate([split.test for split in splits])).tolist() == [2] * 203
    for key, fit in record.fits.items():
        assert len(fit.test_logits) == len(splits[key.split].test)
        assert len(fit.validation_logits) == len(splits[key.split].validation)


def test_a_splitter_that_uses_a_row_twice_is_refused():
    leaky = Split(np.arange(120), np.arange(120, 160), np.arange(110, 120))
    with pytest.raises(InputError, match="no row in two places"):
        run(experiment(splits=GivenSplits([leaky])))
