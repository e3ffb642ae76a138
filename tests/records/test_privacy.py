"""A record's folder can go to a referee as it is, and a rerun still finds the data."""

import logging
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from hqnn_jax import Experiment, Folds, InputError, load_dataset, load_record, rerun_benchmark, run
from hqnn_jax.records.privacy import without_folders
from hqnn_jax.reporting import write_report
from tests.experiments.toys import assert_same_fits, table

CELLS = ("Ann Smith", "ann smith", "0012345", "Ward Seven", "31,4159")


class NeedsAFile(LogisticRegression):
    def fit(self, X, y):
        Path("secret trial", "weights.txt").absolute().read_text()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HQNN_JAX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "ann's home" / "secret trial").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "ann's home")
    return Path.cwd()


def write(path, seed=0):
    X, y = table(seed, n_rows=60)
    rows = pd.DataFrame(X).add_prefix("x").assign(doctor=[*CELLS[:3], "Lee"] * 15, y=y)
    rows.loc[0, "x0"] = 31.4159
    Path(path).write_text("Ward Seven\n\n" + rows.to_csv(index=False, sep=";", decimal=","))
    return path


def test_no_file_names_a_folder_or_quotes_a_cell(home, caplog):
    data = load_dataset(write("secret trial/t.csv"), test_file=write("secret trial/test.csv", 1))
    with caplog.at_level(logging.INFO, "hqnn_jax"):
        record = run(Experiment({"t": data}, {"linear": LogisticRegression(), "fails": NeedsAFile()}), "run")
    assert all(cell in caplog.text for cell in (CELLS[0], CELLS[3]))
    assert {"SPELLINGS_MERGED", "MIXED_COLUMN", "TITLE_SKIPPED"} <= {*record.datasets["t"].findings.codes}
    write_report(record, "run")
    everything = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    hidden = (*CELLS, "secret trial", "s home", home.parent.name, "site-packages", str(Path(__file__).parent))
    assert [text for text in hidden if text.encode() in everything] == []
    failed = next(fit for fit in load_record("run").fits.values() if fit.failed)
    assert "weights.txt" in failed.reason and 'File "test_privacy.py"' in failed.traceback


def test_a_rerun_finds_the_data_where_it_was_or_beside_the_record(home, tmp_path, monkeypatch):
    record = run(
        Experiment({"t": write("secret trial/t.csv")}, {"m": LogisticRegression()}, splits=Folds(2)), "run"
    )
    write("t.csv", seed=1)  # Another table of that name.
    assert_same_fits(record, rerun_benchmark("run").record)
    sent = shutil.copytree("run", tmp_path / "referee" / "run")
    monkeypatch.setenv("HQNN_JAX_CACHE", str(tmp_path / "other cache"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="name it with --data"):
        rerun_benchmark(sent)
    shutil.copy(home / "secret trial" / "t.csv", sent.parent)
    assert_same_fits(record, rerun_benchmark(sent).record)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (r'File "C:\Users\Ann Smith\study\net.py", line 3', 'File "net.py", line 3'),
        ("can't open /data/ward7/t.csv or ~/ward7/u.csv", "can't open t.csv or u.csv"),
        ('x["a"] / y["b"] is 1/2/3, see a/b', 'x["a"] / y["b"] is 1/2/3, see a/b'),
    ],
)
def test_only_folders_are_cut_from_a_message(text, left):
    assert without_folders(text) == left
