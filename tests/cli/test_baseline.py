import json

import pandas as pd
import pytest

from hqnn_jax.cli import main
from tests.experiments.designs.tables import blobs, line


def saved(tmp_path, X, y):
    pd.DataFrame(X, columns=list("abc")).assign(label=y).to_csv(tmp_path / "table.csv", index=False)
    return str(tmp_path / "table.csv")


def test_the_hybrid_is_ranked_among_the_baselines(tmp_path, capsys):
    hybrid = [
        "--qubits",
        "2",
        "--layers",
        "1",
        "--epochs",
        "10",
        "--batch-size",
        "32",
        "--lr",
        "0.1",
        "--folds",
        "3",
        "--metric",
        "mcc",
    ]
    path = saved(tmp_path, *blobs(shift=4))
    assert main(["baseline", path, *hybrid, "--include", "majority, rbf_svm", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    means = {row["model"]: row["mean"] for row in printed["rows"]}
    assert set(means) == {"hybrid", "majority", "rbf_svm"} and means["hybrid"] > 0.6
    assert printed["beats_classical"] is (means["hybrid"] > means["rbf_svm"])
    assert set(printed["verdict"]["against"]) == {"majority", "rbf_svm"}


def test_a_subsampled_regression_reruns_from_its_folder(tmp_path, capsys):
    options = ["--no-hybrid", "--include", "mean,linear", "--metric", "mae", "--max-samples", "60"]
    assert main(["baseline", saved(tmp_path, *line()), *options, "--out", str(tmp_path / "record")]) == 0
    out = capsys.readouterr().out
    assert "The best baseline is linear" in out and "60 of 120 rows" in out
    assert main(["rerun", str(tmp_path / "record"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["identical"] is True


@pytest.mark.parametrize(("flag", "hint"), [("--include=forest", "random_forest"), ("--metric=MCC", "'mcc'")])
def test_a_mistyped_name_is_a_users_mistake(tmp_path, capsys, flag, hint):
    assert main(["baseline", saved(tmp_path, *blobs()), flag]) == 2
    printed = capsys.readouterr()
    assert hint in printed.err and not printed.out
