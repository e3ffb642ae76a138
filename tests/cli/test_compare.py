import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from hqnn_jax import load_dataset, load_record
from hqnn_jax.cli import main
from tests.experiments.toys import table, watch_training

COMMAND = [sys.executable, "-m", "hqnn_jax"]
SMALL = "--qubits 2 --layers 1 --folds 4 --lr 0.05 --batch-size 32 --epochs 12 --patience 4".split()  # noqa: SIM905


def write(path, X, y):
    np.savetxt(path, np.column_stack([X, y]), fmt="%.6g", delimiter=",", header="a,b,c,d,label", comments="")
    return str(path)


@pytest.fixture
def toy(tmp_path):
    return write(tmp_path / "[bold]toy.csv", *table())


def test_compare_prints_a_table_and_a_verdict(toy, capsys):
    assert main(["compare", toy, *SMALL]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("[bold]toy: 203 rows, 51 positive; 4 folds × 1 seed")
    assert out.splitlines()[-1].partition(":")[0] in ("Yes", "No", "Unknown")
    assert "positive class" in err


@pytest.mark.slow
def test_json_out_and_rerun_in_a_new_process(toy, tmp_path, capsys):
    folder = str(tmp_path / "record")
    assert main(["compare", toy, *SMALL, "--json", "--out", folder]) == 0
    first = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [row["model"] for row in first["rows"]] == ["hybrid", "control"]
    assert (tmp_path / "record" / "report.html").is_file()

    rerun = subprocess.run([*COMMAND, "rerun", folder, "--json"], capture_output=True, text=True, check=True)
    second = json.loads(rerun.stdout)
    assert [row["fold_mcc"] for row in second["rows"]] == [row["fold_mcc"] for row in first["rows"]]
    assert (second["verdicts"], second["identical"]) == (first["verdicts"], True)
    assert all(line.startswith(("note: ", "Of 8 fits")) for line in rerun.stderr.splitlines()), rerun.stderr

    moved = write(tmp_path / "moved.csv", *table())
    write(toy, *table(seed=1))
    assert main(["rerun", folder]) == 2
    assert "has changed: its SHA-256" in capsys.readouterr().err
    assert main(["rerun", folder, "--data", moved]) == 0


def test_files_of_the_same_name_are_all_compared(tmp_path, capsys):
    (tmp_path / "other").mkdir()
    files = [write(tmp_path / "toy.csv", *table()), write(tmp_path / "other" / "toy.csv", *table(1))]
    assert main(["compare", *files, *SMALL, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert list(result["verdicts"]) == ["toy", "toy (2)"]
    assert result["cross_dataset"]["n_datasets"] == 2


def test_run_reads_an_experiment_file(toy, tmp_path, capsys):
    file = tmp_path / "experiment.toml"
    file.write_text('datasets.toy = "[bold]toy.csv"\nconditions.logistic.learner = "LogisticRegression"\n')
    assert main(["run", str(file), "--json"]) == 0
    [row] = json.loads(capsys.readouterr().out)["rows"]
    assert row["mean"] > 0.5


@pytest.mark.parametrize(
    ("positives", "options", "words"),
    [
        (None, [], "absent.csv"),
        (50, ["--target", "lable"], "did you mean 'label'"),
        (50, ["--drop", "e"], "'e'"),
        (0, [], "one"),
        (4, [], "4"),
        (7, ["--folds", "4", "--oversample"], "SMOTE"),
        (50, ["--noise", "0.1;0.2"], "--noise"),
        (50, ["--model", "shn"], "did you mean 'shnn'"),
        (50, ["--device", "default.qbit"], "did you mean 'default.qubit'"),
        (50, ["--qubits", "0"], "at least 1"),
        (50, ["--jobs", "0"], "at least 1"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(positives, options, words, tmp_path, capsys, monkeypatch):
    trained, path = watch_training(monkeypatch), tmp_path / "absent.csv"
    if positives is not None:
        write(path, table()[0], np.arange(203) < positives)
    assert main(["compare", str(path), *options]) == 2
    out, err = capsys.readouterr()
    assert (out, trained, err.count("\n")) == ("", [], 1)
    assert err.startswith("error: ")
    assert words in err


def test_help_loads_neither_jax_nor_pennylane():
    script = (
        "import sys; from hqnn_jax.cli import main; assert main(['compare', '--help']) == 0;"
        "assert not {'jax', 'pennylane', 'sklearn', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
@pytest.mark.slow
def test_ctrl_c_says_how_to_resume(toy, tmp_path):
    folder = tmp_path / "record"
    endless = [*COMMAND, "compare", toy, *SMALL, "--seeds", "5000", "--out", folder]
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)}
    with subprocess.Popen(endless, stderr=subprocess.PIPE, text=True, **listening) as process:
        while process.poll() is None and not any(folder.glob("fits/*.npz")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "run the same command to resume" in process.communicate()[1]
    assert process.returncode == 130
    with pytest.raises(ValueError, match="did not finish"):
        load_record(folder)


@pytest.mark.slow
def test_drop_applies_to_the_files_that_have_the_column(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = write(tmp_path / "first.csv", *table()), tmp_path / "second.csv"
    second.write_text((tmp_path / "first.csv").read_text().replace("a,b,c,d", "a,b,Duration,e"))
    folder, dropping = str(tmp_path / "run"), ["--drop", "duration", "--drop", "d"]
    assert main(["compare", first, str(second), *dropping, *SMALL, "--out", folder]) == 0
    assert "--drop 'duration' does not apply to 'first'" in capsys.readouterr().err
    sources = [data.source for data in load_record(folder).datasets.values()]
    assert [list(load_dataset(**source).X) for source in sources] == [["a", "b", "c"], ["a", "b", "e"]]

    for flag in ("--drop", "--categorical"):
        assert main(["decide", first, str(second), flag, "durations"]) == 2
        assert "Unknown column 'durations'; did you mean 'Duration'?" in capsys.readouterr().err
