import dataclasses
import pickle

import pytest

from hqnn_jax.findings import Finding, Report

SKEWED = Finding("SKEWED", "info", "One class holds 70%.", "Score with MCC.", 0.7)
CONSTANT = Finding("CONSTANT", "warning", "A column is constant.")


def test_an_empty_report_is_falsy_and_says_so():
    assert not Report()
    assert (str(Report()), Report().codes) == ("No findings.", ())


def test_a_report_keeps_its_order_and_prints_a_line_per_finding():
    report = Report(finding for finding in (SKEWED, CONSTANT))
    assert report and report.codes == ("SKEWED", "CONSTANT")
    assert repr(report).splitlines() == [
        "info SKEWED: One class holds 70%. Score with MCC.",
        "warning CONSTANT: A column is constant.",
    ]


def test_a_report_survives_the_trip_from_a_worker():
    copy = pickle.loads(pickle.dumps(Report([SKEWED])))
    assert isinstance(copy, Report) and copy == (SKEWED,)


def test_a_finding_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        SKEWED.code = "OTHER"


def test_a_notebook_shows_a_table_in_which_names_stay_text():
    html = Report([Finding("CONSTANT", "warning", "<script> and a_b$% are constant.\x1b")])._repr_html_()
    assert r"&lt;script&gt; and a_b$% are constant.\x1b" in html and "<script>" not in html
    assert html.count("<tr>") == 2 and "mathjax_ignore" in html
    assert Report()._repr_html_() == "<p>No findings.</p>"
