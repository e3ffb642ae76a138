"""Curves over parameters and over training rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import read_result
from hqnn_jax.experiments.designs.curves import NestedRows
from hqnn_jax.models import SerialHybrid
from hqnn_jax.reporting import plot_curve
from hqnn_jax.reporting.result_page import warnings_of
from tests.experiments.toys import HYBRID, NETWORK, RECIPE, table

PRODUCT = SerialHybrid(Circuit(2, 1, rotation="Y", entangler="hardware_efficient", readout="neighbours"))


@pytest.mark.parametrize("seed", range(5))
def test_samples_are_nested_stratified_and_tested_on_the_same_rows(seed):
    X, y = table(seed)
    groups = None if seed % 2 else np.arange(len(y)) // 3
    data, folds, sizes = as_dataset((X, y), groups=groups), hq.Folds(4, repeats=2), [20, 21, 57, 140]
    samples = [NestedRows(folds, {"data": size}).split(data, seed) for size in sizes]
    for *growing, whole in zip(*samples, folds.split(data, seed), strict=True):
        for size, split, larger in zip(sizes, growing, [*growing[1:], whole], strict=True):
            assert len(split.fit) + len(split.validation) == size
            assert {*split.fit} <= {*larger.fit} and {*split.validation} <= {*larger.validation}
            np.testing.assert_array_equal(split.test, whole.test)
            for part, every in zip(split[:2], whole[:2], strict=True):
                assert y[part].any() and abs(y[part].sum() - len(part) * y[every].mean()) <= 1


def test_the_interval_of_a_sample_keeps_the_ratio_of_its_whole_split(tmp_path):
    data = {"toy": table(n_rows=200)}
    options = {"over": "rows", "sizes": [150, 30], "splits": hq.Folds(4), "recipe": RECIPE, "n_seeds": 1}
    result = hq.curve(data, HYBRID, **options, record_path=tmp_path)
    assert [(p["x"], p["model"]) for p in result.points] == [
        (n, m) for n in (30, 150) for m in ("hybrid", "control")
    ]
    for lead, (ours, theirs) in zip(result.leads, result.record.scores().values(), strict=True):
        leads, ratio = (ours - theirs).ravel(), (1 + lead["x"] / 150) / 6
        error = np.sqrt((1 / 4 + 2 * ratio) * leads.var(ddof=1))
        assert lead["interval"] == pytest.approx(stats.t.interval(1 - 0.05 / 2, 3, leads.mean(), error))
    assert read_result(hq.load_record(tmp_path)).to_text() == result.to_text()
    assert plot_curve(result).axes[0].lines[0].get_ydata().tolist() == [p["mean"] for p in result.points[::2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "rows", "sizes": [12, 100]}, "The size 12 holds only 3 rows of class 1"),
        ({"over": "rows", "sizes": [50, 190]}, "The size 190 is too large"),
        ({"over": "rows", "sizes": [50]}, "2 to 20 sizes"),
        ({"over": "rows", "splits": hq.data.ForwardFolds()}, "random folds"),
        ({"over": "params", "sizes": [0, 2]}, "A size"),
        ({"over": "params", "hybrid": NETWORK}, "pass a function"),
        ({"over": "qubits"}, "params"),
    ],
)
def test_a_curve_that_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(hq.InputError, match=message):
        hq.curve(table(), **options)


def test_a_note_on_the_table_is_given_once_and_names_no_size(caplog):
    X, y = table(n_rows=200)
    data = {"toy": (np.column_stack([X, np.ones(len(y))]), y)}
    options = {"over": "rows", "sizes": [150, 30], "splits": hq.Folds(4), "recipe": RECIPE, "n_seeds": 1}
    with caplog.at_level("INFO", "hqnn_jax"):
        result = hq.curve(data, HYBRID, **options)
    notes = [(about, note.message) for about, note in warnings_of(result) if "constant" in note.message]
    assert [about for about, _ in notes] == ["toy"]
    assert [line.partition(":")[0] for line in caplog.messages if notes[0][1] in line] == ["toy"]


def crossed(n_rows, n_columns):
    """The label is the sign of a product, which one ZZ readout gives and two hidden units cannot."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.mark.slow
def test_a_hybrid_that_needs_fewer_parameters_gets_a_yes_at_the_small_end():
    result = hq.curve(crossed(800, 12), PRODUCT, over="params", sizes=[2, 8], splits=hq.Folds(8), n_seeds=1)
    small, large = result.leads
    assert small["answer"] == "yes" and small["mean_difference"] > 3 * abs(large["mean_difference"])
    assert large["x"] >= 4 * small["x"] and abs(small["rival_x"] - small["x"]) <= 0.2 * small["x"]
    assert result.smallest_control is None or result.smallest_control["x"] > small["rival_x"]
    assert min(point["x"] for point in result.points) == 15


@pytest.mark.slow
def test_a_hybrid_that_needs_fewer_rows_gets_a_yes_at_the_small_end():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = (np.cos(2 * X[:, 0]) * np.cos(2 * X[:, 1]) > 0.2).astype(int)
    result = hq.curve(
        (X, y),
        hq.models.VQC(
            Circuit(
                4,
                2,
                encoding="reuploading",
                entangler="hardware_efficient",
                rotation="Y",
                readout="neighbours",
            )
        ),
        over="rows",
        sizes=[100, 800],
        splits=hq.Folds(8),
        n_seeds=1,
    )
    hybrid_from_few, *_, control_from_many = result.points
    assert result.leads[0]["answer"] == "yes" and hybrid_from_few["mean"] > control_from_many["mean"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("over", "sizes"), [("params", ["--qubits", "2,3"]), ("rows", ["--qubits", "2", "--sizes", "40,99"])]
)
def test_the_command_leaves_a_record_a_plot_and_a_paragraph(over, sizes, tmp_path, capsys):
    X, y = table()
    pd.DataFrame(X, columns=list("abcd")).assign(label=y).to_csv(tmp_path / "toy.csv", index=False)
    options = [
        *sizes,
        "--layers",
        "1",
        "--folds",
        "3",
        "--epochs",
        "5",
        "--out",
        str(tmp_path / "run"),
        "--json",
    ]
    assert main(["curve", str(tmp_path / "toy.csv"), "--over", over, *options]) == 0
    found = json.loads(capsys.readouterr().out)
    assert all(point["interval"][0] < point["mean"] < point["interval"][1] for point in found["points"])
    assert [lead["confidence"] for lead in found["leads"]] == [0.975] * 2
    assert "toy: score by" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    paper = " ".join((tmp_path / "run" / "paper.tex").read_text(encoding="utf-8").split())
    assert "The table toy has 203 rows" in paper and "The 2 sizes share the level" in paper
    assert main(["rerun", str(tmp_path / "run"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["points"] == found["points"]
