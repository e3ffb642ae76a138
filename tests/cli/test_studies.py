import json

import pandas as pd
import pytest

from hqnn_jax.cli import main
from tests.experiments.designs.samples import card_table, wide_table

SMALL_REDUCERS = [
    *("--learners", "logistic", "--qubits", "2", "--sweep", "1,2", "--exploratory", "3"),
    *("--exploratory-splits", "2", "--folds", "3", "--repeats", "2", "--trees", "8"),
]


@pytest.fixture
def cards(tmp_path):
    card_table().to_csv(tmp_path / "cards.csv", index=False)
    return str(tmp_path / "cards.csv")


@pytest.fixture
def files(tmp_path):
    X, y = wide_table()
    pd.DataFrame(X).add_prefix("x").assign(kind=y).to_csv(tmp_path / "files.csv", index=False)
    return str(tmp_path / "files.csv")


def printed_json(capsys, *arguments):
    assert main([*arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_fraud_prints_rows_and_its_record_reruns(cards, tmp_path, capsys):
    # The shapes are those of the library's test, so the compiled code is shared.
    small = ["--qubits", "2", "--folds", "3", "--epochs", "12", "--lr", "0.1", "--rules", "grid"]
    printed = printed_json(capsys, "study", "fraud", cards, *small, "--out", str(tmp_path / "run"))
    rows = [(row["model"], row["threshold_rule"], row["epochs"]) for row in printed["rows"]]
    assert rows == [("hybrid", "grid", 36), ("control", "grid", 36)]
    assert min(row["mcc_mean"] for row in printed["rows"]) > 0.5
    assert "DATE_COLUMN" not in str(printed["findings"])
    again = printed_json(capsys, "rerun", str(tmp_path / "run"))
    assert again["identical"]
    assert again["differences"] == printed["differences"]

    assert main(["study", "fraud", cards, *small, "--no-control"]) == 0
    text = capsys.readouterr().out
    assert "the same 120 rows (12 positive)" in text
    assert "control" not in text


def test_reducers_says_what_survives_and_its_record_reruns(files, tmp_path, capsys):
    out = str(tmp_path / "run")
    assert main(["study", "reducers", files, "--positive", "1", *SMALL_REDUCERS, "--out", out]) == 0
    text = capsys.readouterr().out
    assert "rf-importance + logistic is better than pca + logistic" in text
    assert "3 qubits are exploratory: they cover the first 2 splits" in text
    again = printed_json(capsys, "rerun", out)
    assert again["identical"]
    assert [row["n_splits"] for row in again["rows"]] == [6] * 6 + [2] * 3
    assert len(again["sweep_tests"]) == 4 * len(again["friedman"]) == 24


def test_reducers_can_go_without_a_sweep(files, capsys):
    none = ["--sweep", "none", "--exploratory", "None", "--exploratory-splits", "10", "--repeats", "1"]
    printed = printed_json(capsys, "study", "reducers", files, "--positive", "1", *SMALL_REDUCERS, *none)
    assert [row["in_sweep"] for row in printed["rows"]] == [False] * 3
    assert printed["sweep_tests"] == []


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("fraud", ["--rules", "best"], "Unknown threshold rule 'best'"),
        ("fraud", ["--time", "Time"], "splits at random"),
        ("fraud", ["--epochs", "0"], "max_epochs must be a whole number"),
        ("reducers", [], "too few to reduce to 12 qubits"),
        ("reducers", ["--sweep", "2;3"], "--sweep takes whole numbers"),
        ("reducers", ["--reducers", "pca,forest"], "Unknown reducer 'forest'"),
        (
            "reducers",
            ["--time", "Time", "--repeats", "2", "--qubits", "2", "--sweep", "none", "--exploratory", "none"],
            "cannot be repeated",
        ),
    ],
)
def test_a_mistake_exits_with_its_cause(cards, capsys, study, options, message):
    assert main(["study", study, cards, *options]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
