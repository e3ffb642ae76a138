import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import hqnn_jax as hq
from hqnn_jax.experiments import Comparison, read_result
from hqnn_jax.reporting import write_report
from hqnn_jax.reporting.result_page import paper_files
from tests.experiments.designs.learners import decide
from tests.experiments.toys import table
from tests.reporting.samples import NAMES, comparison, fold_mcc, several_datasets, with_a_diverged_fit


def with_odd_names():
    names = [*NAMES, r"\input{secret}", "顧客 α 😀 Łódź ą", "`~^|&#\n"]
    datasets = {name: table(seed) for seed, name in enumerate(names)}
    conditions = {name: GaussianNB(var_smoothing=10.0**-power) for power, name in enumerate(names[-3:])}
    return read_result(hq.run(hq.Experiment(datasets, conditions, splits=hq.Folds(3), analysis=Comparison())))


def by_an_error():
    X = table()[0]
    conditions = {"stiff": Ridge(1e4), "loose": Ridge(1.0)}
    datasets, analysis = {"toy": (X, (X[:, 0] + X[:, 1]) / 100)}, Comparison(metric="rmse")
    return read_result(hq.run(hq.Experiment(datasets, conditions, splits=hq.Folds(3), analysis=analysis)))


def paper(result):
    return paper_files(result)["paper.tex"]


def rows_of(text):
    body = text.partition("\\midrule\n")[2].partition("\\bottomrule")[0]
    return [line.removesuffix(r" \\").split(" & ") for line in body.splitlines()]


@pytest.mark.parametrize("result", [comparison, with_odd_names, by_an_error, decide])
def test_it_compiles_with_pdflatex(result, tmp_path, monkeypatch):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pdflatex is not installed")
    monkeypatch.setattr("hqnn_jax.reporting.paper._ROWS_PER_PAGE", 5)
    write_report(result(), tmp_path)
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert not re.search("undefined|multiply|Overfull", done.stdout), done.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")


def test_each_cell_is_the_mean_and_sd_of_the_stored_predictions():
    result = several_datasets()
    text, marks = paper(result), {"yes": r"\mathrm{Y}", "no": r"\mathrm{N}", "unknown": "?"}
    for dataset, *cells in rows_of(text):
        folds = [fold_mcc(result.record, dataset, name) for name in result.record.conditions]
        verdict = result.verdicts[dataset]
        outcomes = [None, verdict["answer"], verdict["further_controls"]["tree"]["answer"]]
        for cell, scores, outcome in zip(cells, folds, outcomes, strict=True):
            assert re.findall(r"-?\d\.\d+", cell.replace("$-$", "-")) == [
                f"{scores.mean():.3f}",
                f"{scores.std(ddof=1):.3f}",
            ]
            assert ("textbf" in cell) == (scores.mean() == max(map(np.mean, folds)))
            assert cell.endswith(f"$^{{{marks[outcome]}}}$") if outcome else "^" not in cell
    assert len(rows_of(text)) == 3 and r"\label{tab:main}" in text


def test_the_lowest_error_is_the_best():
    stiff, loose = rows_of(paper(by_an_error()))
    assert "textbf" in loose[2] and "textbf" not in stiff[2] and loose[-1] == "no"
    assert float(re.search(r"\d\.\d+", loose[2])[0]) > 0


def test_a_model_with_a_failed_fit_is_marked_and_never_the_best():
    text = paper(with_a_diverged_fit(comparison(), np.ones(3)))
    hybrid, control = rows_of(text)
    assert "dagger" in hybrid[2] and "textbf" not in hybrid[2] and "textbf" in control[2]
    assert "Of 16 fits, 1 failed." in " ".join(text.split())


def test_the_figures_are_included_have_truetype_fonts_and_come_out_the_same_again():
    files = paper_files(comparison())
    included = re.findall(r"includegraphics\[.*\]\{(.*)\}", files.pop("paper.tex"))
    assert included == list(files) == ["leads.pdf", "splits.pdf", "noise.pdf"]
    for content in files.values():
        assert content.startswith(b"%PDF") and b"/CIDFontType2" in content and b"/Type3" not in content
    assert paper_files(comparison())["leads.pdf"] == files["leads.pdf"]


def test_a_figure_that_a_later_report_lacks_is_removed(tmp_path):
    write_report(comparison(), tmp_path)
    write_report(several_datasets(), tmp_path)
    assert {file.name for file in tmp_path.glob("*.pdf")} == {"leads.pdf", "ranks.pdf"}
