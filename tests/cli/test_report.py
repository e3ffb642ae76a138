import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from hqnn_jax.cli import main
from tests.experiments.toys import table, watch_training
from tests.reporting.samples import Page

EXPERIMENT = """
splits = { n_splits = 3 }
[datasets."[bold]"]
source = "toy.csv"
[conditions."<script>"]
learner = { type = "LogisticRegression" }
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt(
        "toy.csv", np.column_stack(table()), fmt="%.6g", delimiter=",", header="a,b,c,d,y", comments=""
    )
    Path("experiment.toml").write_text(EXPERIMENT)


def report_files(folder):
    suffixes = (".html", ".csv", ".md", ".tex")
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.suffix in suffixes}


@pytest.mark.parametrize(
    "command",
    [
        "compare toy.csv --qubits 2 --layers 1 --folds 4 --lr 0.05 --batch-size 32 --epochs 12 --patience 4",
        "baseline toy.csv --target a --task regression --no-hybrid --include mean,linear --folds 3",
        "study reducers toy.csv --reducers pca,rf-importance --learners logistic --qubits 3 --sweep 2,3"
        " --exploratory none --folds 3 --repeats 1 --trees 5",
        "run experiment.toml",
    ],
    ids=lambda command: command.split()[0],
)
def test_report_writes_the_same_files_from_the_record_alone(command, capsys, monkeypatch):
    assert main([*command.split(), "--out", "first"]) == 0
    printed, written = capsys.readouterr().out, report_files("first")
    assert {Path(name).suffix for name in written} == {".html", ".csv", ".md", ".tex"}
    assert "svg" in Page(written["report.html"].decode()).tags
    assert str(Path.cwd()).encode() not in b"".join(written.values())

    Path("first").rename("moved")
    for path in [Path("toy.csv"), *(Path("moved", name) for name in written)]:
        path.unlink()
    trained = watch_training(monkeypatch)
    assert main(["report", "moved"]) == 0
    assert (capsys.readouterr().out, report_files("moved"), trained) == (printed, written, [])


def test_report_prints_names_as_text_or_as_json(capsys):
    assert main(["run", "experiment.toml", "--out", "record"]) == 0
    out, err = capsys.readouterr()
    assert "[bold]" in out and "<script>" in out
    assert all(line.startswith("note: ") for line in err.splitlines()), "a pipe gets no bars"
    assert main(["report", "record", "--json"]) == 0
    [row] = json.loads(capsys.readouterr().out)["rows"]
    assert (row["dataset"], row["model"]) == ("[bold]", "<script>")


def test_ctrl_c_while_the_report_is_drawn_says_how_to_get_it(capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hqnn_jax.reporting.result_page.gallery", Mock(side_effect=KeyboardInterrupt))
        assert main(["run", "experiment.toml", "--out", "record"]) == 130
    assert capsys.readouterr().err.endswith("run: hqnn-jax report record\n")
    assert main(["report", "record"]) == 0


def test_a_folder_without_a_record_is_a_mistake(capsys):
    assert main(["report", "."]) == 2
    assert capsys.readouterr().err.startswith("error: ") and not Path("report.html").exists()
