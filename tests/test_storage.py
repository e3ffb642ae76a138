"""No way of writing a file destroys one of the user's, and the same call can always run twice."""

import os
import stat

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from hqnn_jax import Folds, InputError, progress, run
from hqnn_jax.circuits import Circuit
from hqnn_jax.cli import main
from hqnn_jax.models import SerialHybrid
from hqnn_jax.reporting import write_report
from hqnn_jax.storage import write_text
from hqnn_jax.training import Recipe, load_model, save_model, train_model
from tests.experiments.toys import experiment, table


@pytest.fixture(scope="module")
def trained():
    rows = table(n_rows=40)
    return train_model(SerialHybrid(Circuit(2, 1)), Recipe(max_epochs=1), jax.random.key(0), rows, rows)


def test_text_is_replaced_until_the_user_edits_or_copies_it(tmp_path):
    path = tmp_path / "out.csv"
    for text in ("first", "second", "first"):
        write_text(path, text)
        assert path.read_text() == text
    (tmp_path / "copy.csv").write_text("first")
    path.write_text("first, with a note")
    for file in (path, tmp_path / "copy.csv"):
        before = file.read_text()
        with pytest.raises(InputError, match="is not replaced"):
            write_text(file, "third")
        assert file.read_text() == before


@pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")
def test_a_replaced_file_keeps_its_mode_a_link_stays_a_link_and_a_pipe_is_left_alone(tmp_path, trained):
    for name, write in [
        ("text", lambda p: write_text(p, "new")),
        ("model", lambda p: save_model(trained, p)),
    ]:
        path, link, pipe = (tmp_path / (name + ending) for ending in ("", ".link", ".pipe"))
        write(path)
        path.chmod(0o600)
        link.symlink_to(path)
        write(link)
        assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
        os.mkfifo(pipe)
        with pytest.raises(InputError, match="is not replaced"):
            write(pipe)


def test_a_model_replaces_only_a_model(tmp_path, trained):
    save_model(trained, tmp_path / "model")
    save_model(trained, tmp_path / "model")
    np.savez(tmp_path / "arrays.npz", mine=np.ones(3))
    with pytest.raises(InputError, match="no saved model"):
        save_model(trained, tmp_path / "arrays.npz")
    with pytest.raises(InputError, match="is not replaced"):
        write_text(tmp_path / "model", "text")
    assert load_model(tmp_path / "model").model == trained.model
    assert list(np.load(tmp_path / "arrays.npz")) == ["mine"]


@pytest.mark.parametrize(
    "command", [["fit", "rows.csv"], ["predict", "model", "rows.csv"], ["export", "model"]]
)
def test_every_out_refuses_a_file_of_the_users(command, trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_model(trained, "model")
    pd.DataFrame(table()[0]).add_prefix("x").to_csv("rows.csv", index=False)
    (tmp_path / "mine.csv").write_text("my only copy")
    assert main([*command, "--out", "mine.csv"]) == 2
    assert "mine.csv is not replaced" in capsys.readouterr().err
    assert (tmp_path / "mine.csv").read_text() == "my only copy"
    if command[0] != "fit":
        assert [main([*command, "--out", "new"]) for _ in range(2)] == [0, 0]


def test_a_report_moves_edited_files_aside_and_is_whole_again(tmp_path, caplog):
    record = run(experiment(conditions={"linear": LogisticRegression()}, splits=Folds(2)), tmp_path)
    write_report(record, tmp_path)
    paper = tmp_path / "paper.tex"
    fresh = paper.read_text()
    paper.write_text(fresh + "% three days of edits")
    write_report(record, tmp_path)
    assert paper.read_text() == fresh
    assert [path.read_text() for path in tmp_path.glob("kept-*/*")] == [fresh + "% three days of edits"]
    assert "kept-1: paper.tex" in caplog.text


def test_a_report_is_refused_where_a_file_of_its_name_is_not_a_report(tmp_path):
    with progress() as watcher:
        pass
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not part of a report"):
        write_report(watcher, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert write_report(watcher, tmp_path / "new") == write_report(watcher, tmp_path / "new")
