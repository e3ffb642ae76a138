"""Every way to compare trains by one recipe, and gives the same fits the same interval and words."""

import json

import numpy as np
import pandas as pd
import pytest
import typer.main
from lightgbm import LGBMClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier

import hqnn_jax as hq
from hqnn_jax import cli
from hqnn_jax.experiments import Comparison, Condition, read_result
from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe
from tests.experiments.designs.learners import NoisyColumn, decide
from tests.experiments.toys import HYBRID, table

X, Y = table()
CHEAP = {"control": GaussianNB(), "context": {}, "max_fits": 20}
TRAINING_FLAGS = [
    "epochs",
    "patience",
    "lr",
    "batch-size",
    "weight-decay",
    "loss",
    "class-weight",
    "oversample",
    "metric",
]


def printed(capsys, *words):
    assert cli.main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def file(tmp_path):
    pd.DataFrame(X).add_prefix("f").assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.slow
def test_compare_trains_the_control_before_it_judges(tmp_path, capsys):
    """An MLP of this size reaches about 0.9 on a product of two features, unless it is stopped too soon."""
    x = np.random.default_rng(2).normal(size=(400, 4))
    pd.DataFrame(x).add_prefix("f").assign(y=1 * (x[:, 0] * x[:, 1] > 0.5)).to_csv(
        tmp_path / "t.csv", index=False
    )
    found = printed(capsys, "compare", tmp_path / "t.csv", "--qubits", 4, "--folds", 4)
    assert found["rows"][1]["mcc_mean"] > 0.7 and found["verdicts"]["t"]["answer"] != "yes"


@pytest.mark.slow
def test_decide_compare_and_baseline_give_the_same_fits_the_same_interval(file, capsys):
    small = [file, "--qubits", 2, "--layers", 1, "--weight-decay", 0.005, "--metric", "mcc"]
    fixed = printed(capsys, "compare", *small, "--controls", "logistic_regression")
    ranked = printed(capsys, "baseline", *small, "--include", "logistic_regression", "--folds", 10)
    grown = printed(capsys, "decide", *small, "--max-fits", 20)["answers"]["t"]
    intervals = [
        ranked["verdict"]["against"]["logistic_regression"]["interval"],
        grown["context"]["logistic_regression"]["interval"],
    ]
    assert intervals == [fixed["verdicts"]["t"]["interval"]] * 2
    assert grown["interval"] == printed(capsys, "compare", *small)["verdicts"]["t"]["interval"]


def test_a_recipe_and_a_mapping_of_the_same_setting_train_alike():
    options = CHEAP | {"splits": hq.Folds(4), "max_fits": 16}
    first, second = (
        hq.decide((X, Y), MLP((3,)), recipe=r, **options) for r in (Recipe(lr=0.03), {"lr": 0.03})
    )
    assert first.answers["data"]["interval"] == second.answers["data"]["interval"]


def test_decide_takes_a_path_or_a_pair(file):
    of_file, of_pair = (hq.decide(data, LogisticRegression(), **CHEAP).answers for data in (file, (X, Y)))
    assert of_file["t"]["interval"] == pytest.approx(of_pair["data"]["interval"])


def test_splits_that_never_ran_are_not_counted():
    result = Comparison(metric="pr_auc").read(hq.decide((X, Y), LogisticRegression(), **CHEAP).record)
    assert "10 folds × 1 seed" in str(result) and "undefined" not in str(result)
    assert [len(row["fold_pr_auc"]) for row in result.rows] == [10, 10]


def test_a_huge_limit_on_fits_is_only_a_ceiling():
    assert decide(max_fits=10**9, margin=0.9).answers["toy"]["stopped"] == "narrow"


@pytest.mark.parametrize(("repeats", "has_p_value"), [(1, True), (3, False)])
def test_no_p_value_treats_repeated_folds_as_new_data(repeats, has_p_value):
    both = {"a": NoisyColumn(0), "b": NoisyColumn(1)}
    record = hq.run(hq.Experiment({"t": (X, Y)}, both, splits=hq.Folds(8, repeats=repeats)))
    result = Comparison().read(record)
    p_values = [row[key] for row in result.rows for key in ("wilcoxon_p", "wilcoxon_p_holm")]
    assert np.isfinite([*p_values, result.verdicts["t"]["wilcoxon_p"]]).tolist() == [has_p_value] * 5
    assert ("repeated folds" in str(Comparison(test="wilcoxon").read(record))) != has_p_value


def test_the_margin_of_an_error_is_a_share_of_a_guess_in_every_command():
    options = {"metric": "brier", "cv": 10, "include": "majority"}
    ranked = hq.baseline(X, Y, LogisticRegression(), **options).verdict["against"]["majority"]
    decided = hq.decide((X, Y), LogisticRegression(), metric="brier", **CHEAP).answers["data"]
    assert ranked["margin"] == decided["margin"] == pytest.approx(0.02 * Y.var(), rel=0.03)


@pytest.mark.parametrize("unit", [1, 1e-7, 1e7])
def test_the_unit_of_the_target_changes_no_answer(unit):
    y = unit * (2 * X[:, 0] + X[:, 1] + X[:, 2] ** 2 / 4)
    result = hq.decide((X, y), LinearRegression(), **CHEAP | {"control": Ridge(alpha=2000)}, metric="mse")
    assert result.answers["data"]["answer"] == "yes"
    assert result.answers["data"]["wilcoxon_p"] == 2 / 2**10


@pytest.mark.parametrize(
    ("booster", "weights"),
    [
        (LGBMClassifier(n_estimators=3, class_weight="balanced"), "balanced"),
        (LGBMClassifier(n_estimators=3, is_unbalance=True), "balanced"),
        (XGBClassifier(n_estimators=3, scale_pos_weight=3), {"tuple": [1, 3]}),
        (XGBClassifier(n_estimators=3), None),
    ],
)
def test_a_boosters_own_class_weights_reach_the_baselines(booster, weights):
    record = hq.baseline(X, Y, booster, include="logistic_regression", cv=2).record
    recipe = record.settings["conditions"]["logistic_regression"]["arguments"]["recipe"]
    assert recipe["arguments"]["class_weight"] == weights


def test_several_tables_end_with_the_pooled_lead():
    result = hq.decide({f"t{seed}": table(seed) for seed in range(3)}, LogisticRegression(), **CHEAP)
    mean = np.mean([answer["mean_difference"] for answer in result.answers.values()])
    last = str(result).splitlines()[-1]
    assert last.startswith(f"Over 3 tables, the mean lead of the hybrid over its control is {mean:+.3f} MCC")


def test_a_record_is_read_by_another_score_beside_its_own_report(file, tmp_path, capsys):
    folder = tmp_path / "run"
    printed(capsys, "baseline", file, "--no-hybrid", "--include", "logistic_regression", "--out", folder)
    before = (folder / "paper.tex").read_text()
    found = printed(capsys, "report", folder, "--metric", "cost:fp=1,fn=10")
    assert found["rows"][0]["mean"] == hq.load_record(folder).scores("cost:fp=1,fn=10")["t"].mean()
    assert (folder / "paper.tex").read_text() == before
    assert "cost per row" in (folder / "by-cost-fp-1-fn-10" / "paper.tex").read_text()


def test_another_score_gets_its_own_margin():
    record = hq.decide((X, Y), LogisticRegression(), margin=0.3, **CHEAP).record
    assert [read_result(record, metric=name).answers["data"]["margin"] for name in (None, "f1")] == [
        0.3,
        0.02,
    ]


@pytest.mark.parametrize(
    "words",
    ["decide", "compare", "baseline", "search", "fit", "run", "study suite", "study fraud", "study reducers"],
)
def test_every_command_that_trains_takes_the_same_training_flags(words):
    command = typer.main.get_command(cli._application())
    for word in words.split():
        command = command.commands[word]
    assert {f"--{name}" for name in TRAINING_FLAGS} <= {flag for each in command.params for flag in each.opts}


def test_training_flags_replace_the_values_of_an_experiment_file(tmp_path):
    (tmp_path / "e.toml").write_text("""
        metric = "f1"
        datasets.cancer = "breast-cancer"
        conditions.hybrid = { learner = "SerialHybrid", recipe = { lr = 0.3, patience = 2 } }
        conditions.control = { matched_to = "hybrid" }
    """)
    experiment = hq.experiments.load_experiment(tmp_path / "e.toml", recipe={"lr": 0.1}, metric="pr_auc")
    recipes = [condition.recipe for condition in experiment.conditions.values()]
    assert recipes == [Recipe(lr=0.1, patience=2, metric="pr_auc")] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hq.run_benchmark((X, Y), HYBRID, noise_position="end"), "need its levels"),
        (lambda: hq.baseline(X, Y, margin=0.1), "margin applies to your model alone"),
        (lambda: hq.baseline(X, Y, recipe={"max_epochs": 5}), "max_epochs applies to your model alone"),
        (lambda: hq.search(X, Y, dry_run=True, record_path="run"), "saves nothing"),
        (
            lambda: hq.decide((X, Y), hq.estimators.QuantumKernelClassifier(C=10)),
            "chooses the bandwidth and C",
        ),
        (lambda: hq.decide((X, Y), Condition(LogisticRegression())), "pass control="),
    ],
)
def test_a_setting_without_effect_is_refused(call, message):
    with pytest.raises(hq.InputError, match=message):
        call()
