"""The user's score, through whole runs."""

import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import hqnn_jax as hq
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import Comparison, Metric, read_result
from hqnn_jax.experiments.analysis.scored import chance_level
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.reporting import plot_learning_curves, write_report
from tests.experiments.toys import NETWORK, RECIPE, experiment, table, watch_training

X, Y = table()
GOOD_AND_BLIND = {"logistic": LogisticRegression(), "blind": DummyClassifier()}


def compared(metric, conditions=GOOD_AND_BLIND, path=None, data=None, **options):
    analysis = Comparison(metric=metric)
    return analysis.read(hq.run(experiment(data, conditions=conditions, analysis=analysis, **options), path))


def cost(y, labels):
    return np.mean(np.where(y == 1, 10.0 * (labels == 0), labels))


def test_a_function_stops_training_sets_the_threshold_and_is_reported(tmp_path):
    own = Metric(cost, higher_is_better=False)
    recipe = vars(RECIPE) | {"smooth_threshold": False}
    options = {"recipe": recipe, "n_splits": 4, "controls": ["logistic_regression"]}
    result = hq.run_benchmark({"toy": (X, Y)}, NETWORK, metric=own, record_path=tmp_path, **options)
    named = hq.run_benchmark({"toy": (X, Y)}, NETWORK, metric="cost:fp=1,fn=10", **options)
    for record in (result.record, named.record):
        for key, fit in record.fits.items():
            y, p = Y[record.datasets["toy"].splits[key.split].validation], expit(fit.validation_logits)
            lowest = min(cost(y, p >= cut) for cut in [*p, 2])
            assert cost(y, p >= fit.threshold) == pytest.approx(lowest)
            if fit.epochs:
                assert fit.validation_scores.min() == pytest.approx(lowest)
                assert fit.validation_scores[fit.best_epoch] == fit.validation_scores.min()
    assert result.metric == "cost" and result.rows[1]["fold_cost"] == named.rows[1]["fold_cost"]
    assert read_result(hq.load_record(tmp_path), custom=[cost]).verdicts == result.verdicts
    assert "cost (lower is better)" in write_report(result, tmp_path).read_text()
    assert plot_learning_curves(named).axes[1].get_ylabel() == "validation cost per row"


def test_the_lower_cost_wins_in_any_currency():
    euros, cents = (compared(f"cost:fp={unit},fn={10 * unit}") for unit in (1, 100))
    verdict = euros.verdicts["toy"]
    assert verdict["outcome"] == "better" and "saved in cost per row" in verdict["sentence"]
    assert verdict["mean_difference"] == pytest.approx(
        euros.rows[1]["cost_mean"] - euros.rows[0]["cost_mean"]
    )
    # The best guess flags every row, and three quarters of them are false alarms.
    assert verdict["margin"] == 0.015 and cents.verdicts["toy"]["margin"] == 1.5
    assert cents.verdicts["toy"]["p_value"] == pytest.approx(verdict["p_value"])
    assert Comparison(metric="brier", margin=0.02).read(euros.record).verdicts["toy"]["margin"] == 0.02


@pytest.mark.parametrize("metric", ["f1", "accuracy", "pr_auc", "brier", "cost:fp=1,fn=3", "recall@0.2"])
def test_models_of_noise_do_not_beat_chance(metric):
    rivals = {"a": LogisticRegression(), "b": LogisticRegression(C=0.01)}
    result = compared(metric, rivals, data={"toy": table(signal=0)})
    assert "beat chance" in result.verdicts["toy"]["sentence"]


def test_chance_levels_have_their_closed_forms():
    data = compared(None, data={"toy": table(n_rows=208)}).record.datasets["toy"]
    expected = {"accuracy": 0.75, "f1": 0.4, "pr_auc": 0.25, "brier": 3 / 16, "cost:fp=1,fn=2": 0.5}
    expected |= {"balanced_accuracy": 0.5, "log_loss": np.log(4) - 0.75 * np.log(3)}
    assert {name: chance_level(name, data) for name in expected} == pytest.approx(expected)


def test_the_false_alarm_rate_is_set_on_validation_rows():
    result = compared("recall@10%")
    for key, fit in result.record.fits_of("toy", "logistic").items():
        split = result.record.datasets["toy"].splits[key.split]
        negatives = expit(fit.validation_logits[Y[split.validation] == 0])
        assert np.sum(negatives >= fit.threshold) == len(negatives) // 10
        recall = metrics.recall_score(Y[split.test], expit(fit.test_logits) >= fit.threshold)
        assert result.rows[0]["fold_recall"][key.split] == pytest.approx(recall)
    assert 0 < result.rows[0]["false_alarm_rate_mean"] < 0.25 and "false alarms" in str(result)
    by_mcc = compared(None).record
    np.testing.assert_array_equal(
        by_mcc.scores("recall@0.1")["toy"], result.record.scores("recall@0.1")["toy"]
    )


def test_regression_by_an_error(tmp_path):
    data = {"toy": as_dataset((X, 100 * X[:, 0] + 30 * X[:, 1] ** 2), task="regression")}
    result = compared("mae", {"mean": DummyRegressor(), "ridge": Ridge()}, tmp_path, data)
    assert result.verdicts["toy"]["outcome"] == "worse" and result.verdicts["toy"]["margin"] > 1
    again = hq.rerun_benchmark(tmp_path, data)
    assert again.verdicts == result.verdicts and not differing_fits(result.record, again.record)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("mae", "Unknown binary metric"),
        ("recall@0.001", "needs 1,000 negatives"),
        ("brier", "no predict_proba"),
        (lambda y: 0, "a trial call gave TypeError"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_training(metric, message, monkeypatch):
    trained = watch_training(monkeypatch)
    with pytest.raises(hq.InputError, match=message):
        compared(metric, {"logistic": LogisticRegression(), "svm": LinearSVC()})
    assert not trained


def test_an_experiment_file_and_the_command_line(tmp_path, capsys):
    np.savetxt(tmp_path / "toy.csv", np.c_[X, Y], delimiter=",", header="a,b,c,d,label", comments="")
    (tmp_path / "run.toml").write_text(
        'metric = "cost:fp=1,fn=10"\ndatasets.toy = "toy.csv"\nsplits.n_splits = 4\n'
        'conditions.a.learner = "LogisticRegression"\nconditions.b.learner = "DummyClassifier"\n'
    )
    tiny = ["--qubits", "1", "--layers", "1", "--epochs", "2", "--folds", "2", "--controls", "majority"]
    commands = {
        "cost_mean": ["run", str(tmp_path / "run.toml")],
        "brier_std": ["compare", str(tmp_path / "toy.csv"), "--metric", "brier", *tiny],
    }
    for column, command in commands.items():
        main([*command, "--json"])
        printed = json.loads(capsys.readouterr().out)
        assert column in printed["rows"][0] and printed["verdicts"]["toy"]["margin"] < 0.02
