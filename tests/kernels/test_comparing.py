"""Kernels and the Fourier control, through the commands and builders that users call."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from hqnn_jax import Folds, Tuning, decide, load_record, run_benchmark
from hqnn_jax.circuits import Circuit
from hqnn_jax.cli import main
from hqnn_jax.errors import InputError
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.experiments import read_result, rerun_benchmark
from hqnn_jax.experiments.spec import candidates
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe
from tests.kernels.controls import labelled_tables

X = np.random.default_rng(0).normal(size=(120, 4)) * [3, 1, 1, 1]
Y = (X[:, 0] + X[:, 1] > 0.5).astype(int)
DATA = {"table": (X, Y)}
ONE_TRIAL = Tuning(1, {name: {"C": [1.0]} for name in ("hybrid", "control")}, inner_folds=2)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "KERNEL_GRID", {"C": (1.0,), "bandwidth": (0.25, 0.5)})
    pd.DataFrame(X, columns=list("abcd")).assign(label=Y).to_csv(tmp_path / "table.csv", index=False)
    return str(tmp_path / "table.csv")


def learner(record, name):
    return record.settings["conditions"][name]["arguments"]["learner"]


def test_compare_tunes_a_kernel_and_its_rbf_control_alike(table, tmp_path, capsys):
    options = ["--model", "kernel", "--qubits", "3", "--folds", "2", "--out", str(tmp_path / "run")]
    assert main(["compare", table, *options, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert all(row["mcc_mean"] > 0.3 and not row["n_failed"] for row in printed["rows"])
    record = load_record(tmp_path / "run")
    assert record.trials["hybrid"] == record.trials["control"] and len(record.trials["hybrid"]) == 2
    assert learner(record, "hybrid")["arguments"]["repeats"] == 1
    assert learner(record, "control")["arguments"]["n_components"] == 3


def test_baseline_ranks_a_projected_kernel_with_its_control(table, capsys):
    options = ["--model", "projected-kernel", "--qubits", "3", "--include", "logistic_regression"]
    assert main(["baseline", table, *options, "--folds", "2", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert {row["model"] for row in rows} == {"quantum_kernel", "rbf_control", "logistic_regression"}


def test_the_result_says_what_the_fits_found_also_after_loading_and_rerunning(tmp_path):
    model = QuantumKernelClassifier(n_qubits=3, bandwidth=1e-3, max_exact_rows=10, n_landmarks=8)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The kernel has concentrated")
        result = run_benchmark(DATA, model, n_splits=2, tuning=ONE_TRIAL, record_path=tmp_path / "run")
    again = rerun_benchmark(tmp_path / "run", datasets=DATA)
    for text in map(str, [result, read_result(load_record(tmp_path / "run")), again]):
        assert "In 2 of 2 fits of 'hybrid': The kernel has concentrated" in text
        assert "Use a larger bandwidth" in text
        assert "In 2 of 2 fits of 'control': With more than 10 fit rows" in text
    assert {"KERNEL_CONCENTRATED", "NYSTROEM"} <= {f["code"] for f in result.to_dict()["findings"]["table"]}


def test_decide_says_yes_on_labels_that_favour_the_quantum_kernel_and_only_there():
    spaces = {name: {"bandwidth": [1.0, 2.0]} for name in ("hybrid", "control")}
    options = {"splits": Folds(5), "max_fits": 20, "context": {}, "tuning": Tuning(2, spaces, inner_folds=2)}
    answers = decide(labelled_tables(400), QuantumKernelClassifier(calibration=None), **options).answers
    assert answers["quantum"]["sentence"].startswith("Yes: the best of 2 quantum kernels is better than")
    assert answers["rbf"]["answer"] != "yes" and answers["rbf"]["mean_difference"] < 0


@pytest.mark.slow
def test_the_fourier_control_learns_several_classes():
    classes = np.digitize(X[:, 0], [-1.5, 1.5])
    conditions = {"hybrid": SerialHybrid(Circuit(2, 1, entangler="none")), "controls": ["fourier"]}
    recipe = Recipe(lr=0.05, batch_size=16, max_epochs=30)
    result = run_benchmark({"table": (X, classes)}, **conditions, n_splits=2, recipe=recipe)
    hybrid, control = result.rows
    assert control["mcc_mean"] > 0.5 and control["n_parameters"] == hybrid["n_live_parameters"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": ["fourier"]}, "no fourier control"),
        ({"noise_levels": [0.1]}, "must train with them"),
        ({"tuning": Tuning(2, {"hybrid": {"C": [1, 2]}})}, "unfair"),
    ],
)
def test_what_a_kernel_cannot_do_is_refused_before_training(options, message):
    with pytest.raises(InputError, match=message):
        run_benchmark(DATA, QuantumKernelClassifier(), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--entangler", "ring"], "--entangler is for a hybrid"),
        (["compare", "--circuit-encoding", "amplitude", "--layers", "2"], "cannot be repeated"),
        (["baseline", "--target", "a"], "is a regression"),
        (["fit", "--out", "model.npz"], "is for compare, decide and baseline"),
    ],
)
def test_the_command_line_refuses_what_does_not_apply(arguments, message, table, capsys):
    assert main([arguments[0], table, "--model", "kernel", *arguments[1:]]) != 0
    assert message in capsys.readouterr().err
