"""The report and the terminal lead with the outcome against every rival."""

import re
import sys

import pytest

import hqnn_jax as hq
from hqnn_jax.cli.options import RunOptions
from hqnn_jax.cli.output import print_result
from hqnn_jax.experiments import Comparison, Contrast, read_result
from hqnn_jax.reporting import write_report
from tests.experiments.designs.learners import NoisyColumn, table
from tests.reporting.samples import Page, comparison

NAMES = ["<b>first", "[bold]second", "third"]


@pytest.fixture(scope="module")
def result():
    """The first control tells nothing, and the second clearly wins."""
    conditions = {"hybrid": NoisyColumn(3), "control": NoisyColumn(3), "trees": NoisyColumn(0)}
    datasets = {name: table(seed, 800) for seed, name in enumerate(NAMES)}
    return read_result(hq.run(hq.Experiment(datasets, conditions, analysis=Comparison())))


def in_a_terminal(result, capsys, monkeypatch, **options):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    print_result(result, RunOptions(**options))
    return capsys.readouterr().out


def test_the_page_opens_with_every_outcome_and_the_forest_plot(result, tmp_path):
    html = write_report(result, tmp_path).read_text(encoding="utf-8")
    opening, _, further = html.partition('<section id="evidence">')[0].partition("<details>")
    cells = re.findall(r'<td class="(\w+)"[^>]*><strong>(\w+)', opening)
    assert cells == [("open", "unknown"), ("worse", "no")] * 3
    assert 'class="outcome"' not in opening and "b" not in Page(html).tags
    assert "The lead of hybrid" in Page(opening).svg_text
    assert "No:" not in Page(opening).text and Page(further).text.count("No:") == 3
    assert "Over 3 tables" in Page(opening).text


def test_a_terminal_gets_the_grid_in_colour_and_the_sentences_on_demand(result, capsys, monkeypatch):
    out = in_a_terminal(result, capsys, monkeypatch)
    assert out.count("\x1b[1;31mno -0.") == 3 and all(name in out for name in NAMES)
    assert "No:" not in out and "--sentences" in out and "Over 3 tables" in out
    assert in_a_terminal(result, capsys, monkeypatch, sentences=True).count("No:") == 3


def test_a_program_still_gets_every_sentence(result, capsys):
    print_result(result, RunOptions())
    out = capsys.readouterr().out
    assert re.match(r"The outcome .*\ndataset +control +trees\n", out) and "\x1b" not in out
    assert out.endswith("\n".join(result.sentences()) + "\n")


def test_a_bar_puts_the_interval_and_zero_in_their_places():
    drawn = Contrast("d", "m", "r", -0.5, [-0.75, -0.25], 0.95).as_bar(-1, 1)
    assert [drawn.index("-"), drawn.index("o"), drawn.rindex("-"), drawn.index("|")] == [4, 8, 12, 16]


def test_compiling_is_stored_and_shown_apart(tmp_path):
    record = comparison().record
    compiled = [fit.compile_seconds for fit in record.fits.values() if fit.compile_seconds]
    assert 2 <= len(compiled) < len(record.fits)
    assert record.seconds["compiling"] == pytest.approx(sum(compiled))
    assert f"Compiling took {sum(compiled):,.1f} s" in write_report(record, tmp_path).read_text(
        encoding="utf-8"
    )
