import hashlib
import json
import subprocess
import sys

import pytest

from hqnn_jax.cli import main
from hqnn_jax.data.roles import CHOICES
from tests.data.tables import text

CHECKED = (*CHOICES, "CONSTANT_COLUMNS")
PUBLIC_TABLES = [
    ("churn.csv", [], (3150, 13, 495), {"COPIES"}),
    ("churn-bom.csv", [], (3150, 15, 495), {"COPIES"}),
    ("cervical-cancer.csv", [], (858, 35, 55), {"COPIES", "CONSTANT_COLUMNS"}),
    ("bank.csv", [], (4521, 16, 521), set()),
    ("winequality-red.csv", ["--positive", "3", "--positive", "4"], (1599, 11, 63), {"COPIES"}),
    ("mammography.csv", [], (11183, 6, 260), set()),
    ("mammography.csv", ["--keep-duplicates-together"], (11183, 6, 260), set()),
    ("oil-spill.csv", [], (937, 48, 41), {"ID_COLUMN", "CONSTANT_COLUMNS"}),
    ("haberman.csv", [], (306, 3, 81), {"COPIES"}),
    ("german.csv", [], (1000, 20, 300), set()),
    ("yeast4.dat", [], (1484, 8, 51), {"COPIES"}),
    ("ecoli3.dat", [], (336, 7, 35), set()),
    ("sick.arff", [], (3772, 29, 231), {"COPIES", "CONSTANT_COLUMNS"}),
    ("clamp.csv", ["--positive", "1"], (5210, 69, 2722), {"COPIES", "CONSTANT_COLUMNS"}),
    (
        "TUANDROMD.csv",
        ["--target", "label", "--positive", "malware"],
        (4464, 241, 3565),
        {"COPIES", "CONSTANT_COLUMNS"},
    ),
]


@pytest.mark.parametrize(("file", "options", "counts", "warnings"), PUBLIC_TABLES)
def test_public_tables_have_their_published_counts(real_data, capsys, file, options, counts, warnings):
    assert main(["inspect", str(real_data / file), *options, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (printed["n_samples"], printed["n_features"], printed["n_positives"]) == counts
    assert printed["sha256"] == hashlib.sha256((real_data / file).read_bytes()).hexdigest()
    said = {f["code"] for f in printed["findings"] if f["severity"] != "info" or f["code"] in CHECKED}
    assert said == warnings


def test_the_text_shows_counts_and_columns_and_keeps_names_as_text(tmp_path, capsys):
    path = tmp_path / "people.csv"
    path.write_text(text(sep=";", decimal=",").replace("city", "[red]city\x1b[2J"), encoding="utf-8")
    assert main(["inspect", str(path), "--decimal", ","]) == 0
    out, err = capsys.readouterr()
    assert "3 (2 numeric, 1 categorical)" in out
    assert "'no': 8 (66.67%), 'yes': 4 (33.33%)" in out
    assert "1  -1500.75 to 98765.1" in out
    assert "[red]city" in out
    assert "\x1b" not in out
    assert "positive class of 'label' is 'yes' (the rarer label)" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "no file"),
        (["t.csv", "--target", "z"], "Unknown column"),
        (["t.csv"], "only one class"),
    ],
)
def test_a_mistake_is_one_line_and_status_two(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("x,y\n1,0\n2,0\n")
    assert main(["inspect", *arguments, "--json"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_inspecting_a_file_loads_no_heavy_library_and_prints_no_stray_warning(tmp_path):
    (tmp_path / "t.csv").write_text(text(), encoding="utf-8")
    script = (
        "import sys; from hqnn_jax.cli import main; main(['inspect', 't.csv', '--json']); "
        "sys.exit(sorted({'jax', 'pennylane', 'sklearn'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, json.loads(done.stdout)["n_samples"]) == (0, "", 12)
