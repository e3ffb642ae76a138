import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer

from hqnn_jax import Condition, Folds, InputError, load_record, rerun_benchmark, run
from hqnn_jax.experiments import FitKey, read_result
from hqnn_jax.storage import to_json
from tests.experiments import killed_runs
from tests.experiments.toys import assert_same_fits, experiment, table, watch_training

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "record-v1"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    return folder, run(experiment(), folder)


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "record")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit_manifest(folder, change):
    manifest = json.loads((folder / "record.json").read_text())
    change(manifest)
    (folder / "record.json").write_text(json.dumps(manifest))


def test_a_record_comes_back_whole_from_strict_json_and_plain_arrays(saved):
    folder, record = saved
    loaded = load_record(folder)
    assert_same_fits(record, loaded)
    assert to_json(read_result(loaded).to_dict()) == to_json(read_result(record).to_dict())
    assert loaded.settings == record.settings
    assert loaded.changed_packages == {}
    json.loads((folder / "record.json").read_text(), parse_constant=pytest.fail)
    with np.load(folder / "rows.npz", allow_pickle=False) as rows:
        np.testing.assert_array_equal(rows["dataset0/split3/test"], record.datasets["toy"].splits[3].test)


def test_a_record_of_format_version_1_opens_whole():
    record = load_record(VERSION_1)
    stored = json.loads((VERSION_1 / "record.json").read_text())
    result = read_result(record)
    assert stored["format_version"] == 1
    assert len(record.fits) == len(stored["fits"]) == 20
    for row, expected in zip(result.rows, stored["results"]["rows"], strict=True):
        for name in ("fold_mcc", "pr_auc_mean", "brier_mean", "n_parameters"):
            assert row[name] == pytest.approx(expected[name])
    assert record.tuning_choices() == stored["tuning"]
    swept = stored["results"]["sweeps"]["toy"]["noise"]["rows"][0]
    assert result.sweeps["toy"]["noise"]["rows"][0]["fold_mcc"] == pytest.approx(swept["fold_mcc"])
    repeated = rerun_benchmark(record, {"toy": table()})
    assert repeated.record.fits.keys() == record.fits.keys()
    assert not any(fit.failed for fit in repeated.record.fits.values())


def test_loading_lists_changed_packages_and_refuses_a_newer_format(folder):
    edit_manifest(folder, lambda manifest: manifest["environment"]["packages"].update(numpy="1.0"))
    assert load_record(folder).changed_packages == {"numpy": ("1.0", np.__version__)}
    edit_manifest(folder, lambda manifest: manifest.update(format_version=3))
    for use in (lambda: load_record(folder), lambda: run(experiment(), folder)):
        with pytest.raises(InputError, match="upgrade hqnn_jax"):
            use()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_scores_and_repeats_no_finished_fit(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", killed_runs.__name__, tmp_path], check=True)
    unbroken = run(killed_runs.experiment())
    trained = watch_training(monkeypatch)
    for point in killed_runs.POINTS:
        folder = tmp_path / str(point)
        n_finished = len(list(folder.glob("fits/*.npz")))
        assert n_finished == max(point - 3, 0)
        with pytest.raises(InputError, match=r"did not finish|holds no record"):
            load_record(folder)
        trained.clear()
        run(killed_runs.experiment(), folder)
        assert len(trained) == len(unbroken.fits) - n_finished
        assert_same_fits(unbroken, load_record(folder))
        assert not list(folder.rglob("*.part"))


def test_a_full_disk_loses_nothing(saved, tmp_path, monkeypatch):
    written = []

    def fill_up(descriptor):
        written.append(descriptor)
        if len(written) > 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fill_up)
        with pytest.raises(InputError, match=r"No space left.*run the same command again"):
            run(experiment(), tmp_path)
    trained = watch_training(monkeypatch)
    assert_same_fits(saved[1], run(experiment(), tmp_path))
    assert len(trained) == 8 - 3


@pytest.mark.parametrize(
    ("name", "n_retrained"),
    [("record.json", 0), ("rows.npz", 0), ("fits/*-split1-seed0-*.npz", 1)],
)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_named_and_written_again(
    saved, folder, name, n_retrained, kept, monkeypatch, caplog
):
    name = min(folder.glob(name)).relative_to(folder)
    os.truncate(folder / name, int(kept * (folder / name).stat().st_size))
    with pytest.raises(InputError, match=f"{Path(name).name} is cut short"):
        load_record(folder)
    trained = watch_training(monkeypatch)
    run(experiment(), folder)
    assert len(trained) == n_retrained
    assert Path(name).name in caplog.text
    assert_same_fits(saved[1], load_record(folder))


def test_the_same_run_again_trains_and_changes_nothing(saved, folder, monkeypatch):
    before, trained = contents(folder), watch_training(monkeypatch)
    assert_same_fits(saved[1], run(experiment(), folder))
    assert trained == []
    assert contents(folder) == before


@pytest.mark.parametrize("change", [{"seed": 1}, {"splits": Folds(5)}, {"datasets": {"toy": table(1)}}])
@pytest.mark.parametrize("lost", [(), ("record.json", "rows.npz")])
def test_another_experiment_never_overwrites_a_folder(folder, change, lost):
    for name in lost:
        (folder / name).unlink()
    before = contents(folder)
    with pytest.raises(InputError, match="different experiment"):
        run(experiment(**change), folder)
    assert contents(folder) == before


def test_an_edited_function_of_the_same_name_is_another_experiment(tmp_path):
    def run_with(features):
        conditions = {"own": Condition(LogisticRegression(), preprocess=FunctionTransformer(features))}
        return run(experiment(conditions=conditions), tmp_path)

    run_with(lambda x: x[:, :2])
    with pytest.raises(InputError, match="different experiment"):
        run_with(lambda x: x[:, 2:])


def test_a_folder_in_use_or_with_other_files_is_left_alone(folder, tmp_path):
    with FileLock(folder / ".lock"), pytest.raises(InputError, match="Another run is writing"):
        run(experiment(), folder)
    (tmp_path / "thesis.tex").write_text("mine")
    for path, message in [(tmp_path, "holds other files"), (tmp_path / "thesis.tex", "Cannot keep a record")]:
        with pytest.raises(InputError, match=message):
            run(experiment(), path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["record", "thesis.tex"]


def test_a_fit_that_raised_is_kept_as_failed_and_tried_again(tmp_path, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(LogisticRegression, "fit", lambda *_: 1 / 0)
        run(experiment(), tmp_path)
    fit = load_record(tmp_path).fits[FitKey("toy", "logistic", 0)]
    assert (fit.status, fit.reason) == ("error", "ZeroDivisionError: division by zero")
    trained = watch_training(monkeypatch)
    run(experiment(), tmp_path)
    assert {key.condition for key in trained} == {"logistic"}
    assert not np.isnan(load_record(tmp_path).scores()["toy"]).any()


def test_rerun_needs_the_same_arrays(saved):
    folder, record = saved
    assert_same_fits(record, rerun_benchmark(folder, {"toy": table()}).record)
    X, y = table()
    X[5, 2] += 1e-9
    for datasets, message in [(None, "pass it again"), ({"toy": (X, y)}, "has changed")]:
        with pytest.raises(InputError, match=message):
            rerun_benchmark(folder, datasets)
    with pytest.raises(InputError, match="own folder"):
        rerun_benchmark(folder, {"toy": table()}, record_path=folder)


def test_a_class_that_a_record_names_is_never_imported(tmp_path):
    record = run(experiment(conditions={"bayes": GaussianNB()}), tmp_path)
    with pytest.raises(InputError, match=r"custom=\[GaussianNB\]"):
        rerun_benchmark(tmp_path, {"toy": table()})
    assert_same_fits(record, rerun_benchmark(tmp_path, {"toy": table()}, custom=[GaussianNB]).record)


def test_an_index_that_was_edited_is_kept_when_it_is_written_again(folder):
    edit_manifest(folder, lambda manifest: manifest.update(note="checked by hand"))
    run(experiment(), folder)
    assert "checked by hand" in (folder / "kept-1" / "record.json").read_text()
    assert load_record(folder).fits


def test_only_our_own_drafts_are_cleared_away(folder):
    mine, ours = folder / ".thesis.part", folder / f".{'a' * 32}.part"
    mine.touch()
    ours.touch()
    run(experiment(), folder)
    assert (mine.exists(), ours.exists()) == (True, False)
