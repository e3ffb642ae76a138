"""--noise-from through the commands, their records and their reports."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import hqnn_jax as hq
from hqnn_jax.cli import main
from tests.experiments.toys import table

ON_MANILA = ["--noise-from", "FakeManilaV2", "--qubits", "3", "--layers", "1"]


@pytest.fixture
def data(tmp_path):
    X, y = table()
    pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv(tmp_path / "data.csv", index=False)
    return str(tmp_path / "data.csv")


@pytest.mark.slow
def test_a_run_says_what_routing_added_and_repeats_without_qiskit(data, tmp_path, capsys, monkeypatch):
    design = ["--folds", "3", "--max-fits", "18", "--epochs", "10", "--no-context", "--shots", "100"]
    lists = ["--entangler", "ring,brickwork", "--weight-decay", "0.01"]
    assert main(["decide", data, *ON_MANILA, *lists, *design, "--out", str(tmp_path / "run"), "--json"]) == 0
    [answer] = json.loads(capsys.readouterr().out)["answers"].values()
    added = sorted(each["n_added"] for each in answer["routing"])
    assert added[0] == 0 < added[1] and f"routing added 0 to {added[1]} two-qubit gates" in answer["sentence"]
    assert sorted(answer["chosen"]["hybrid"]) == ["entangler=brickwork", "entangler=ring"]
    page, paper = (
        (tmp_path / "run" / name).read_text(encoding="utf-8") for name in ("report.html", "paper.tex")
    )
    assert "of them from routing" in page and "routing added" in paper

    for name in [name for name in sys.modules if name.startswith("qiskit")]:
        monkeypatch.setitem(sys.modules, name, None)
    first, again = hq.load_record(tmp_path / "run"), hq.rerun_benchmark(tmp_path / "run").record
    for key, fit in first.fits.items():
        np.testing.assert_array_equal(again.fits[key].test_logits, fit.test_logits)
    assert main(["fit", data, "--from", str(tmp_path / "run"), "--out", str(tmp_path / "model")]) == 0
    capsys.readouterr()
    assert main(["explain", str(tmp_path / "model"), data, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["method"] == "exact" and found["curve"][-1]["agreement"] == 1
    assert found["routing"] in answer["routing"]
    assert main(["plan", *ON_MANILA]) == 2 and "hqnn-jax[devices]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--noise-from", "FakeManilaV2"], "has 8 qubits and fake_manila has 5"),
        ([*ON_MANILA, "--model", "kernel"], "--noise-from is for a hybrid"),
        (["--noise-from", "FakeManilla"], "FakeManilaV2"),
    ],
)
def test_a_device_that_cannot_serve_is_refused(data, arguments, message, capsys):
    assert main(["compare", data, *arguments]) == 2
    assert message in capsys.readouterr().err


def test_plan_counts_the_routed_gates(capsys):
    assert main(["plan", *ON_MANILA, "--json"]) == 0
    [routing] = json.loads(capsys.readouterr().out)["routing"]
    assert routing["n_added"] == routing["n_two_qubit_gates"] - 3 > 0
