import json

import pytest

from hqnn_jax.cli import main
from hqnn_jax.experiments.designs.search import AXES
from tests.cli.test_baseline import saved
from tests.experiments.designs.tables import blobs


def test_every_axis_has_a_flag(tmp_path, capsys):
    flags = [
        "--qubits",
        "2",
        "--layers",
        "1",
        "--circuit-encoding",
        "iqp",
        "--entangler",
        "brickwork",
        "--readout",
        "first",
        "--lr",
        "0.1,0.2",
        "--batch-size",
        "8",
        "--epochs",
        "3",
        "--class-weight",
        "inverse",
        "--focal-gamma",
        "1.5",
        "--diff-method",
        "adjoint",
        "--shots",
        "none,20",
        "--no-oversample",
        *("--weight-decay", "0.01", "--loss", "focal"),
        "--prune",
        "none",
        "--dry-run",
        "--json",
    ]
    assert main(["search", saved(tmp_path, *blobs()), *flags, "--out", str(tmp_path / "record")]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = [2, 1, "iqp", "brickwork", "first", 0.1, 8, 3, 0.01, "focal", "inverse", 1.5, "adjoint", None]
    assert [printed["rows"][0][axis] for axis in AXES] == expected
    assert (len(printed["rows"]), printed["n_fits"], printed["winner"]) == (4, 12, None)
    assert not (tmp_path / "record").exists()


def test_a_search_prints_its_table_and_keeps_its_record(tmp_path, capsys):
    flags = [
        "--qubits",
        "2",
        "--layers",
        "0,1",
        "--lr",
        "0,0.1",
        "--epochs",
        "10",
        "--batch-size",
        "32",
        "--metric",
        "mcc",
    ]
    assert main(["search", saved(tmp_path, *blobs(shift=4)), *flags, "--out", str(tmp_path / "record")]) == 0
    out = capsys.readouterr().out
    assert "2 ranked, 2 pruned" in out and "NO_TRAINABLE_PARAMETERS" in out and "optimistic" in out
    assert (tmp_path / "record" / "record.json").is_file()


@pytest.mark.parametrize(
    ("flag", "hint"),
    [("--layers=1,two", "whole numbers"), ("--shots=many", "whole numbers"), ("--readout=al", "'all'")],
)
def test_a_bad_value_is_a_users_mistake(tmp_path, capsys, flag, hint):
    assert main(["search", saved(tmp_path, *blobs()), flag]) == 2
    assert hint in capsys.readouterr().err
