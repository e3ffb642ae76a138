"""Tuning scikit-learn's estimators and the boosters, always on real rows."""

import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import hqnn_jax as hq
from hqnn_jax import Condition, Tuning
from hqnn_jax.experiments import Comparison, get_baseline, load_experiment
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.experiments.spec.boosters import boosters_in, limit_boosters
from hqnn_jax.experiments.spec.experiment import tuning_trials
from hqnn_jax.settings.description import describe
from tests.experiments.toys import NETWORK, experiment, table, watch_training

X, Y = table()


def test_trials_are_scored_by_the_metric_and_the_best_is_trained(tmp_path, monkeypatch):
    learner = make_pipeline(StandardScaler(), LogisticRegression())
    space = {
        "logisticregression__C": [1e-4, 1.0],
        "standardscaler": [StandardScaler(), MinMaxScaler((-1, 1))],
    }
    conditions = {"tuned": Condition(learner, max_splits=3), "fixed": learner}
    tuned = experiment(
        conditions=conditions, tuning=Tuning(4, {"tuned": space}), analysis=Comparison(metric="brier")
    )
    record = hq.run(tuned, tmp_path)
    data = record.datasets["toy"]
    for key, fit in record.fits.items():
        if key.trial is not None:
            error = brier_score_loss(Y[data.split_of(key).test], expit(fit.test_logits))
            assert fit.trial_score == pytest.approx(-error)
    choices = hq.load_record(tmp_path).tuning_choices()
    assert [choice["chosen"]["logisticregression__C"] for choice in choices] == [1.0] * 3
    assert all(len(set(choice["trial_scores"])) == 4 for choice in choices)
    assert not differing_fits(record, hq.rerun_benchmark(tmp_path, {"toy": (X, Y)}).record)
    trained = watch_training(monkeypatch)
    hq.run(tuned, tmp_path)
    assert not trained


def test_modules_and_estimators_get_equal_trials():
    conditions = {"net": NETWORK, "svm": SVC()}
    spaces = {"net": {"lr": [0.1, 0.2]}, "svm": {"C": [1, 2, 3], "kernel": "rbf"}}
    trials = tuning_trials(experiment(conditions=conditions, tuning=Tuning(5, spaces)))
    assert [len(each) for each in trials.values()] == [2, 2] and trials["svm"][0]["kernel"] == "rbf"
    assert list(tuning_trials(experiment(conditions=conditions, tuning=Tuning(5, {"svm": {"C": [1]}})))) == [
        "svm"
    ]


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ({"svm": {"c": [1]}}, "did you mean 'C'"),
        ({"svm": {"C": [-1]}}, "'C' parameter of SVC"),
        ({"net": {"C": [1]}}, "Unknown tunable setting"),
    ],
)
def test_a_bad_space_is_refused(spaces, message):
    with pytest.raises(hq.InputError, match=message):
        hq.run(experiment(conditions={"net": NETWORK, "svm": SVC()}, tuning=Tuning(1, spaces)))


def test_a_grid_search_selects_on_real_rows(tmp_path, monkeypatch):
    """On SMOTE rows, one neighbour scores well above chance even where the labels are noise."""
    scores, fit = [], GridSearchCV.fit
    monkeypatch.setattr(GridSearchCV, "fit", lambda self, *rows: scores.append(fit(self, *rows).best_score_))
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, scoring="matthews_corrcoef", cv=3)
    noise = {"toy": table(signal=0, n_rows=600)}
    plain = Condition(KNeighborsClassifier(1))
    record = hq.run(experiment(noise, conditions={"search": search, "plain": plain}), tmp_path)
    assert len(scores) == 4 and abs(np.mean(scores)) < 0.1
    assert not any(fit.failed for fit in record.fits.values())
    assert not differing_fits(record, hq.rerun_benchmark(tmp_path, noise).record)


@pytest.mark.parametrize(("package", "name"), [("xgboost", "XGBClassifier"), ("lightgbm", "LGBMClassifier")])
def test_a_booster_by_name(package, name, tmp_path, capfd, recwarn):
    pytest.importorskip(package)
    np.savetxt(tmp_path / "toy.csv", np.c_[X, Y], delimiter=",", header="a,b,c,d,label", comments="")
    text = (
        f'datasets.toy = "toy.csv"\nsplits.n_splits = 2\n'
        f'conditions.trees.learner = {{type = "{name}", n_estimators = 10}}\n'
        "[tuning]\nn_trials = 2\ninner_folds = 2\nsearch_spaces.trees.max_depth = [1, 3]\n"
    )
    (tmp_path / "run.toml").write_text(text)
    record = hq.run(load_experiment(tmp_path / "run.toml"), tmp_path / "record")
    assert record.scores("roc_auc")["toy"].min() > 0.8
    assert not differing_fits(record, hq.rerun_benchmark(tmp_path / "record").record)
    assert capfd.readouterr().out == "" and not [w for w in recwarn if w.category is UserWarning]
    assert hq.baseline(X, Y, include=[package], cv=2).rows[0]["mean"] > 0.7

    nested = make_pipeline(StandardScaler(), get_baseline(package, "regression"))
    limit_boosters(seed=0, estimator=nested)
    assert nested[-1].n_jobs == 1
    (tmp_path / "run.toml").write_text(text.replace("n_estimators", "n_estimator"))
    with pytest.raises(hq.InputError, match="did you mean 'n_estimators'"):
        load_experiment(tmp_path / "run.toml")


def test_a_missing_booster_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(hq.InputError, match="pip install xgboost"):
        get_baseline("xgboost")


def test_a_record_alone_cannot_give_a_booster_further_keywords():
    booster = pytest.importorskip("lightgbm").LGBMClassifier
    assert boosters_in(describe([make_pipeline(booster(num_leaves=4))])) == [booster]
    assert boosters_in(describe([booster(), make_pipeline(booster(forcedsplits_filename="a.json"))])) == []
