import csv
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import hqnn_jax as hq
from hqnn_jax.experiments import Comparison, read_result
from hqnn_jax.reporting import write_report
from hqnn_jax.watching import log, note, task
from tests.experiments.toys import table
from tests.reporting.samples import NAMES, Page, comparison, several_datasets, with_a_diverged_fit


def page_of(source, folder):
    return write_report(source, folder).read_text(encoding="utf-8")


def assert_no_nan_is_drawn(html):
    drawn = [value for _, name, value, in_svg in Page(html).attributes if in_svg]
    assert drawn and not re.search(r"\b(nan|inf)\b", " ".join(drawn) + Page(html).svg_text, re.IGNORECASE)


@pytest.fixture(scope="module")
def with_failure(tmp_path_factory):
    result = with_a_diverged_fit(comparison(), np.array([3, 2, np.nan, 1, np.inf]))
    return page_of(result, tmp_path_factory.mktemp("report"))


def test_the_verdict_comes_first(with_failure):
    sections = re.findall(r'<section id="(\w+)"', with_failure)
    assert sections == ["verdict", "evidence", "warnings", "time", "environment"]


def test_a_failed_fit_is_named_and_no_nan_is_drawn(with_failure):
    page = Page(with_failure)
    assert "1 of 8 fits of hybrid failed, first on split 1: training diverged." in page.text
    assert "hybrid (1 of 8 fits failed)" in page.svg_text and "training loss" in page.svg_text
    assert_no_nan_is_drawn(with_failure)


def test_the_page_loads_nothing(with_failure):
    page = Page(with_failure)
    assert not {"script", "link", "img", "image", "iframe", "object", "embed"} & set(page.tags)
    assert not re.search(r"https?:|@import|url\((?!#)", with_failure)
    ids = [value for _, name, value, _ in page.attributes if name == "id"]
    targets = [value for _, name, value, _ in page.attributes if name.endswith(("href", "src"))]
    assert len(ids) == len(set(ids))
    inside = {f"#{name}" for name in ids}
    assert targets and all(to in inside or re.fullmatch(r"\w+\.(csv|md|tex|pdf)", to) for to in targets)


@pytest.mark.parametrize("shift", [0, 2])
def test_names_stay_text_in_every_output(shift, tmp_path):
    dataset, positive, negative, model, rival = NAMES[shift:] + NAMES[:shift]
    X, y = table()
    # A constant column gets a warning that names it.
    frame = pd.DataFrame(X).rename(columns=str).assign(**dict.fromkeys(NAMES, 1.0))
    datasets = {dataset: (frame, np.where(y, positive, negative))}
    conditions = {model: GaussianNB(), rival: GaussianNB(var_smoothing=1.0)}
    experiment = hq.Experiment(datasets, conditions, splits=hq.Folds(3), analysis=Comparison())
    result = read_result(hq.run(experiment))

    page, notebook = Page(page_of(result, tmp_path)), Page(result._repr_html_())
    assert "script" not in page.tags + notebook.tags
    assert all(name in page.text and name in page.svg_text for name in NAMES)
    assert all(name in notebook.text and name in str(result) for name in (dataset, model, rival))
    cells = [
        cell
        for path in tmp_path.glob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    ]
    assert {dataset, model, rival} <= {cell.removeprefix("'") for cell in cells}
    assert not any(cell.startswith("=") for cell in cells)
    for suffix in ("md", "tex"):
        text = "".join(path.read_text(encoding="utf-8") for path in tmp_path.glob(f"*.{suffix}"))
        assert text and not any(name in text for name in NAMES if name != "=1+1")


def test_a_watched_run_has_a_page_with_gaps_for_nan(tmp_path):
    with hq.progress(live=False) as run, task("<script>"):
        note(**{"[bold]": "<script>"})
        for value in (3, 2, np.nan, 1, 0.5):
            log(**{"a_b$%": value})
    html = page_of(run, tmp_path)
    page = Page(html)
    assert "script" not in page.tags and page.text.count("<script>") == 2 and "a_b$%" in page.svg_text
    assert "left as gaps: 1." in page.text
    assert re.search(r'd="M[^ML"]*L[^ML"]*M[^ML"]*L[^ML"]*"', html), "two pieces of two points each"
    assert_no_nan_is_drawn(html)


def test_a_new_report_removes_the_tables_of_the_old_and_nothing_else(tmp_path):
    write_report(several_datasets(), tmp_path)
    (tmp_path / "mine.csv").touch()
    with hq.progress(live=False) as run:
        write_report(run, tmp_path)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"report.html", "mine.csv"}


def test_a_path_is_no_source(tmp_path):
    with pytest.raises(hq.InputError, match="load_record opens a folder"):
        write_report(str(tmp_path), tmp_path)
