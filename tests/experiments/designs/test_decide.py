import json
import logging
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.svm import SVR

import hqnn_jax as hq
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.evaluation import estimate_lead
from hqnn_jax.experiments import FitKey, FitRecord, read_result
from hqnn_jax.experiments.designs.rounds import _limits
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.models import MLP
from hqnn_jax.records.record import Extent
from hqnn_jax.verdicts.verdict import Question
from tests.experiments.designs import learners
from tests.experiments.designs.learners import NoisyColumn, decide, table
from tests.experiments.toys import without_fits


@pytest.fixture(scope="module")
def ahead():
    return decide()


def test_a_clear_lead_is_a_yes_with_the_interval_of_the_record(ahead):
    answer = ahead.answers["toy"]
    assert answer["answer"] == "yes"
    assert 32 < len(ahead.record.fits) == answer["n_fits"] <= 96
    hybrid, control = ahead.record.scores()["toy"][:, : answer["n_splits"]]
    lead = estimate_lead(hybrid, control, test_train_ratio=1 / 3)
    assert (lead.n_splits, lead.n_seeds) == (answer["n_splits"], answer["n_seeds"])
    assert answer["interval"] == pytest.approx(lead.interval())


def test_a_better_model_in_the_context_is_named_after_a_yes():
    context = {"oracle": NoisyColumn(0, 0), "chance": NoisyColumn(3)}
    result = decide(1, 3, {"toy": table(n_rows=2000)}, context=context, max_fits=32)
    yes, caveat = result.sentences()
    assert yes.startswith("Yes:")
    assert caveat.startswith("No: the hybrid is worse than oracle")
    assert [(row["n_splits"], row["n_seeds"]) for row in result.rows[2:]] == [(4, 1)] * 2


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_answer_and_reruns(ahead, tmp_path):
    killed = subprocess.run([sys.executable, "-m", learners.__name__, tmp_path], timeout=900, check=False)
    assert killed.returncode == -signal.SIGKILL
    resumed = decide(record_path=tmp_path)
    repeated = hq.rerun_benchmark(tmp_path, {"toy": table()}, custom=[NoisyColumn])
    for result in (resumed, repeated, read_result(hq.load_record(tmp_path))):
        assert result.answers == ahead.answers
        assert not differing_fits(ahead.record, result.record)


def test_a_higher_limit_goes_on_in_the_same_folder(ahead, tmp_path):
    short = decide(max_fits=40, record_path=tmp_path)
    longer = decide(record_path=tmp_path)
    assert short.answers["toy"]["stopped"] == "max_fits"
    assert longer.answers == ahead.answers
    assert all(longer.record.fits[key].seconds == fit.seconds for key, fit in short.record.fits.items())


def test_datasets_share_alpha_and_stop_on_their_own(caplog):
    X, y = table()
    tables = {"toy": (X, y), "easy": (X * [1, 1, 1, 0] + np.outer(y, [3, 5, 0, 0]), y)}
    with caplog.at_level(logging.INFO, "hqnn_jax"):
        result = decide(1, data=tables, control=NoisyColumn(0, 1.5), margin=0.2, max_fits=112)
    toy, easy = result.answers.values()
    assert (toy["answer"], toy["confidence"], easy["stopped"]) == ("no", 0.975, "narrow")
    assert easy["n_fits"] < toy["n_fits"]
    assert "toy after 16 fits: " in caplog.text


def test_a_cost_decides_in_its_own_direction():
    result = decide(metric="cost:fp=1,fn=10", max_fits=32)
    assert result.answers["toy"]["answer"] == "yes"
    assert "saved in" in result.answers["toy"]["sentence"]


def test_one_test_set_gets_more_seeds():
    answer = decide(splits=StratifiedShuffleSplit(1, test_size=0.4, random_state=0)).answers["toy"]
    assert (answer["answer"], answer["n_splits"]) == ("yes", 1)
    assert answer["n_seeds"] >= 16


def test_regression_has_its_own_context():
    X, _ = table(n_rows=120)
    data = {"line": as_dataset((X, X[:, 0] + 0.1 * X[:, 3] ** 2), task="regression")}
    result = hq.decide(data, Ridge(), control=SVR(C=0.05), splits=hq.Folds(4), max_fits=16)
    assert result.answers["line"]["answer"] == "yes"
    assert list(result.answers["line"]["context"]) == ["linear", "boosted_trees"]


@pytest.mark.parametrize(("columns", "reason"), [((0, 9), "fits failed"), ((3, 3), "beat chance")])
def test_no_answer_is_given_without_two_working_models(columns, reason):
    answer = decide(*columns, max_fits=32).answers["toy"]
    assert answer["answer"] == "unknown"
    assert reason in answer["sentence"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_fits": 15}, "first round takes 16 fits"),
        ({"margin": 0}, "margin must be"),
        ({"control": None}, "pass control="),
        ({"context": {"control": NoisyColumn()}}, "other than"),
        ({"recipe": {"rate": 1}}, "setting of a recipe"),
        ({"metric": "mc"}, "metric"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(options, message, tmp_path):
    with pytest.raises(hq.InputError, match=message):
        decide(record_path=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_default_limit_falls_with_the_epochs_that_fits_take():
    conditions = {"hybrid": MLP((300,)), "control": MLP((200,))}
    experiment = hq.Experiment({"toy": table(n_rows=2000)}, conditions, splits=hq.Folds(2))

    def limit(epochs):
        fits = {FitKey("toy", name, 0): FitRecord("ok", 0, epochs=epochs) for name in conditions}
        record = replace(without_fits(experiment), fits=fits)
        question = Question("toy", *conditions)
        return _limits(experiment, record, {question: Extent(10, 1)})[question].usual

    assert 600 == limit(1) > limit(150) > limit(300) > limit(1500) == 80
    assert limit(100_000) == 20


@pytest.mark.slow
def test_the_command_answers_reports_and_reruns(tmp_path, capsys):
    path, folder = tmp_path / "toy.csv", tmp_path / "run"
    np.savetxt(path, np.column_stack(table()), fmt="%.6g", delimiter=",", header="a,b,c,d,y", comments="")
    small = ["--qubits", "2", "--layers", "1", "--folds", "4", "--epochs", "15", "--max-fits", "32"]
    assert main(["decide", str(path), *small, "--metric", "f1", "--out", str(folder), "--json"]) == 0
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    answer = found["answers"]["toy"]
    assert answer["interval"][0] < answer["mean_difference"] < answer["upper_bound"] < answer["interval"][1]
    assert list(answer["context"]) == ["separable", "logistic_regression", "boosted_trees"]
    assert all(row["f1_mean"] > 0.7 and not row["n_failed"] for row in found["rows"])
    assert "toy after 16 fits" in printed.err
    assert "no effect" not in printed.err
    assert "Comparison: toy" in (folder / "report.html").read_text()
    assert main(["rerun", str(folder)]) == 0
    text = capsys.readouterr().out
    assert text.startswith(answer["sentence"])
    assert "all are identical" in text


def test_an_inconclusive_comparison_points_to_decide():
    def said(column):
        conditions = {"hybrid": NoisyColumn(0), "control": NoisyColumn(column, 0.1)}
        analysis = hq.experiments.Comparison()
        experiment = hq.Experiment({"toy": table()}, conditions, splits=hq.Folds(4), analysis=analysis)
        return analysis.read(hq.run(experiment)).to_text()

    assert "use decide" in said(2)
    assert "use decide" not in said(3)
