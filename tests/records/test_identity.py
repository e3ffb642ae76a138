"""A folder is resumed, and a record rerun, by the experiment that made it and by no other."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from hqnn_jax import Condition, Folds, InputError, Tuning, load_record, run
from hqnn_jax.experiments import FitRecord
from hqnn_jax.experiments.running.worker import Worker
from hqnn_jax.training import Recipe
from tests.experiments.toys import NETWORK, RECIPE, assert_same_fits, experiment, table, watch_training

BY_NAME = Path(__file__).parents[1] / "fixtures" / "record-v1-own-function"


def first_columns(count):
    return lambda x: x[:, :count]


def own(function=None, C=1.0, optimizer=None, **options):
    condition = Condition(
        LogisticRegression(C=C),
        preprocess=FunctionTransformer(function or first_columns(2)),
        recipe=Recipe(optimizer=optimizer),
    )
    return experiment(**{"conditions": {"own": condition}, "splits": Folds(2)} | options)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"C": 2.0}, r"conditions\['own'\].learner.C was 1.0 and is now 2.0"),
        ({"function": first_columns(3)}, "a saved fit of 'own' now comes out differently"),
        ({"splits": Folds(3)}, "splits.n_splits was 2 and is now 3"),
        ({"seed": 2}, "seed was 0 and is now 2"),
        ({"datasets": {"toy": table(1)}}, "the dataset 'toy' has other values"),
        ({"conditions": {"new": LogisticRegression()}}, "the condition 'own' is missing"),
    ],
)
def test_a_refusal_names_what_differs(tmp_path, change, named, monkeypatch, caplog):
    run(own(), tmp_path)
    with pytest.raises(InputError, match=named):
        run(own(**change), tmp_path)
    trained = watch_training(monkeypatch)
    run(own(), tmp_path)
    assert (len(trained), caplog.records) == (1, [])


def test_options_of_jax_that_change_draws_count(tmp_path):
    run(own(), tmp_path)
    with jax.threefry_partitionable(False), pytest.raises(InputError, match="jax_threefry_partitionable"):
        run(own(), tmp_path)


def test_a_splitter_that_gives_other_rows_is_refused(tmp_path, monkeypatch):
    run(own(), tmp_path)
    split = Folds.split
    monkeypatch.setattr(Folds, "split", lambda self, dataset, seed: split(self, dataset, seed + 1))
    with pytest.raises(InputError, match="the splits of 'toy' have other rows"):
        run(own(), tmp_path)


def test_a_trial_that_wins_when_tried_again_retrains_the_outer_fits(tmp_path, monkeypatch):
    tuned = experiment(
        conditions={"network": Condition(NETWORK, recipe=RECIPE)},
        splits=Folds(2),
        tuning=Tuning(2, {"lr": [1e-9, 0.05]}, inner_folds=2),
    )
    working = Worker.run

    def second_trial_raises(self, job):
        failing = {key: FitRecord("error", 0, "no memory", traceback="line 1") for key in job if key.trial}
        return failing or working(self, job)

    with monkeypatch.context() as broken:
        broken.setattr(Worker, "run", second_trial_raises)
        run(tuned, tmp_path)
    first = load_record(tmp_path)
    assert {fit.traceback for fit in first.fits.values() if fit.failed} == {"line 1"}
    resumed = run(tuned, tmp_path)
    assert resumed.chosen_settings("toy", "network", 0) != first.chosen_settings("toy", "network", 0)
    assert_same_fits(run(tuned), resumed)


@pytest.mark.parametrize("released", [False, True])
def test_no_damage_gives_a_traceback_or_other_scores(tmp_path, released):
    whole = tmp_path / "whole"
    shutil.copytree(BY_NAME, whole) if released else run(own(), whole)
    scores, random = load_record(whole).scores()["toy"], np.random.default_rng(0)
    for path in [whole / "record.json", whole / "rows.npz", min(whole.glob("fits/*"))]:
        content, refused = path.read_bytes(), 0
        for attempt, place in enumerate(random.integers(len(content), size=120)):
            flipped = content[:place] + bytes([content[place] ^ 1 << attempt % 8]) + content[place + 1 :]
            path.write_bytes(flipped if attempt % 10 else content[:place])
            try:
                np.testing.assert_array_equal(load_record(whole).scores()["toy"], scores)
            except InputError:
                refused += 1
                if refused % 20 == 1 and not released:
                    run(own(), whole)
                    np.testing.assert_allclose(load_record(whole).scores()["toy"], scores)
        path.write_bytes(content)
        assert refused > 40


@pytest.mark.parametrize("edit", [lambda fits: fits[:-1], lambda fits: fits[:1] * 2, lambda fits: None])
def test_an_index_that_does_not_list_each_fit_is_refused_and_repaired(tmp_path, edit):
    folder = tmp_path / "record"
    record = run(own(), folder)
    index = json.loads((folder / "record.json").read_text())
    del index["checksum"]
    (folder / "record.json").write_text(json.dumps(index | {"fits": edit(index["fits"])}))
    with pytest.raises(InputError, match=r"record\.json is damaged"):
        load_record(folder)
    run(own(), folder)
    assert_same_fits(record, load_record(folder))


def test_a_resume_keeps_its_batches(tmp_path):
    run(own(), tmp_path, fits_per_batch=2)
    assert run(own(), tmp_path).execution["fits_per_batch"] == 2
    with pytest.raises(InputError, match="began with fits_per_batch=2"):
        run(own(), tmp_path, fits_per_batch=3)


@pytest.mark.parametrize("lost", [(), ("record.json",), ("rows.npz",), ("record.json", "rows.npz")])
def test_the_folder_of_an_earlier_release_is_left_as_it_is(tmp_path, lost):
    folder = shutil.copytree(BY_NAME, tmp_path / "record", ignore=shutil.ignore_patterns(*lost))
    before = sorted(folder.rglob("*"))
    with pytest.raises(InputError, match=r"earlier release|other files"):
        run(own(), folder)
    assert sorted(folder.rglob("*")) == before
