import csv
import io
import json

import numpy as np
import pytest

from hqnn_jax import InputError
from hqnn_jax.experiments import Table
from hqnn_jax.reporting import export_tables
from hqnn_jax.reporting.formats import as_csv, as_latex, as_markdown
from tests.reporting.samples import comparison, fold_mcc


def one_row(name, value=-0.25):
    return Table("table", name, [{"name": name, "value": value}], {"name": name, "value": "value"})


def test_csv_has_full_precision_and_the_others_three_decimals():
    result = comparison()
    folds = fold_mcc(result.record, "toy", "hybrid")
    row = next(csv.DictReader(io.StringIO(export_tables(result)["scores"])))
    assert float(row["mcc_mean"]) == pytest.approx(folds.mean(), abs=1e-12)
    np.testing.assert_allclose(json.loads(row["fold_mcc"]), folds)
    assert f"| {folds.mean():.3f} |" in export_tables(result, format="markdown")["scores"]
    assert f"& {folds.mean():.3f} &" in export_tables(result.record, format="latex")["scores"]


def test_an_unknown_format_lists_the_choices():
    with pytest.raises(InputError, match="'csv', 'markdown', 'latex'"):
        export_tables(comparison(), format="xlsx")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1"])
def test_a_formula_is_text_in_csv_and_a_negative_number_stays_a_number(name):
    assert list(csv.reader(io.StringIO(as_csv(one_row(name)))))[1] == [f"'{name}", "-0.25"]


def test_a_missing_number_is_empty_or_a_dash():
    table = one_row("a", np.nan)
    assert as_csv(table).endswith("a,\n") and "| a | – |" in as_markdown(table)
    assert r"a & -- \\" in as_latex(table)


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("<script>", "&lt;script&gt;", r"\textless{}script\textgreater{}"),
        ("[bold]", r"\[bold\]", "{[}bold{]}"),
        ("a_b$%", r"a\_b\$%", r"a\_b\$\%"),
        ("a|b\nc&", r"a\|b\\nc&amp;", r"a\textbar{}b\textbackslash{}nc\&"),
    ],
)
def test_a_name_is_escaped_in_title_heading_and_cell(name, markdown, latex):
    assert as_markdown(one_row(name)).count(markdown) == 3
    assert as_latex(one_row(name)).count(latex) == 3
