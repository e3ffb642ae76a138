"""A record that grows trains only its new fits, ends as a fresh run would, and never loses a fit."""

import itertools
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from hqnn_jax import Condition, Folds, InputError, Tuning, decide, load_record, rerun_benchmark, run
from hqnn_jax.cli.running import leave_report
from hqnn_jax.experiments import Comparison, read_result
from hqnn_jax.experiments.running.runner import growing_run
from hqnn_jax.simulation.bounded_jit import forget_traces
from tests.experiments.toys import NETWORK, RECIPE, assert_same_fits, experiment, table, watch_training
from tests.records.test_folder import contents

FOREST = Condition(RandomForestClassifier(2), oversample=False)
BOTH = {"logistic": LogisticRegression(), "forest": FOREST}


def quick(**options):
    return experiment(**{"conditions": {"forest": FOREST}, "splits": Folds(2)} | options)


def without_times(value):
    if isinstance(value, dict):
        return {k: without_times(v) for k, v in value.items() if "seconds" not in k and k != "checksum"}
    return [without_times(item) for item in value] if isinstance(value, list) else value


def assert_same_folders(first, second):
    assert_same_fits(load_record(first), load_record(second))
    names = [{path.relative_to(f) for path in f.rglob("[!.]*")} for f in (first, second)]
    indexes = [without_times(json.loads((f / "record.json").read_text())) for f in (first, second)]
    assert (names[0], indexes[0]) == (names[1], indexes[1])


@pytest.mark.parametrize(
    "more",
    [
        {"n_seeds": 3},
        {"splits": Folds(2, repeats=2)},
        {"conditions": BOTH, "analysis": Comparison()},
        {"datasets": {"new": table(1), "toy": table()}, "n_seeds": 2},
    ],
)
def test_growing_trains_the_new_fits_and_leaves_the_folder_of_a_fresh_run(tmp_path, more, monkeypatch):
    small, fresh = run(quick(), tmp_path / "grown"), run(quick(**more), tmp_path / "fresh")
    trained = watch_training(monkeypatch)
    run(quick(**more), tmp_path / "grown")
    assert sorted(trained) == sorted(fresh.fits.keys() - small.fits.keys())
    assert_same_folders(tmp_path / "fresh", tmp_path / "grown")


def test_a_smaller_experiment_reads_the_record_and_changes_nothing(tmp_path, monkeypatch, caplog):
    run(quick(conditions=BOTH, n_seeds=2), tmp_path)
    smaller = [quick(), quick(conditions=BOTH, n_seeds=2, analysis=Comparison())]
    fresh, before, trained = [run(each) for each in smaller], contents(tmp_path), watch_training(monkeypatch)
    for each, expected in zip(smaller, fresh, strict=True):
        record = run(each, tmp_path)
        assert (record.id, list(record.fits)) == (expected.id, list(expected.fits))
        assert_same_fits(expected, record)
        leave_report(read_result(record), tmp_path)
    for change, named in [
        ({"n_seeds": 3}, "the condition 'logistic' is missing"),
        ({"conditions": BOTH, "splits": Folds(2, repeats=2)}, "number of seeds was 2 and is now 1"),
        ({"conditions": BOTH, "n_seeds": 3, "seed": 1}, "seed was 0"),
        (
            {"conditions": {"forest": replace(FOREST, learner=RandomForestClassifier(3))}},
            "n_estimators was 2",
        ),
        ({"conditions": BOTH, "n_seeds": 2, "splits": Folds(4)}, "n_splits was 2"),
    ]:
        with pytest.raises(InputError, match=named):
            run(quick(**change), tmp_path)
    assert (trained, contents(tmp_path)) == ([], before)
    assert "keeps the record that it had" in caplog.text


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_of_growing_leaves_a_whole_record_and_every_fit(tmp_path, monkeypatch):
    small, larger = run(quick(), tmp_path / "small"), quick(conditions=BOTH)
    run(larger, tmp_path / "fresh")
    sizes, trained = [], watch_training(monkeypatch)
    for point in itertools.count():
        folder, steps = shutil.copytree(tmp_path / "small", tmp_path / str(point)), itertools.count()

        def dying(step, steps=steps, point=point):
            def unless_dead(*arguments, **options):
                if next(steps) >= point:
                    raise Killed
                return step(*arguments, **options)

            return unless_dead

        try:
            with monkeypatch.context() as patch:
                for name in ("replace", "rename", "unlink"):
                    patch.setattr(Path, name, dying(getattr(Path, name)))
                patch.setattr(os, "rmdir", dying(os.rmdir))
                run(larger, folder)
            break
        except Killed:
            left = load_record(folder)
        assert_same_fits(small, left)
        sizes.append(len(left.fits))
        n_saved = len(list(folder.glob("fits/*.npz")))
        trained.clear()
        run(larger, folder)
        assert len(trained) == 4 - n_saved
        assert_same_folders(tmp_path / "fresh", folder)
    assert sizes == sorted(sizes)
    assert min(sizes.count(2), sizes.count(4)) > 2


def test_rounds_resume_from_the_first_and_another_growth_uses_their_fits(tmp_path, monkeypatch):
    def procedure(*n_seeds):
        with growing_run(tmp_path / "grown") as rounds:
            for count in n_seeds:
                assert len(rounds.run(quick(n_seeds=count)).fits) == 2 * count

    run(quick(n_seeds=4), tmp_path / "fresh")
    trained = watch_training(monkeypatch)
    with pytest.raises(InputError, match="n_seeds"):
        procedure(1, 2, 3, 0)
    with pytest.raises(InputError, match="did not finish"):
        load_record(tmp_path / "grown")
    procedure(1, 2, 4)
    assert_same_folders(tmp_path / "fresh", tmp_path / "grown")
    before = contents(tmp_path)
    procedure(1, 2, 4)
    assert (len(trained), len(set(trained)), contents(tmp_path)) == (8, 8, before)
    with growing_run(tmp_path / "grown") as rounds:
        for count in (1, 4):
            rounds.run(quick(conditions=BOTH, n_seeds=count))
    assert len(load_record(tmp_path / "grown").fits) == len(trained) == 16


def test_rounds_in_memory_compile_once_and_keep_the_limits_of_each_condition(monkeypatch):
    def sized(repeats, n_seeds, **limits):
        conditions = {"network": Condition(NETWORK, recipe=replace(RECIPE, monitor="loss"), **limits)}
        datasets = {"toy": table(), "other": table(1)}
        return experiment(datasets, conditions=conditions, splits=Folds(4, repeats=repeats), n_seeds=n_seeds)

    compiled, trained = [], watch_training(monkeypatch)
    last = sized(2, 3, max_splits={"toy": 5}, max_seeds={"other": 2})

    def note(event, *_, **__):
        compiled.extend([event] * ("backend_compile" in event))

    forget_traces()
    jax.monitoring.register_event_duration_secs_listener(note)
    with growing_run() as rounds:
        rounds.run(sized(1, 1))
        n_compiled = len(compiled)
        grown = rounds.run(last)
    jax.monitoring.unregister_event_duration_listener(note)
    assert len(compiled) == n_compiled > 0
    assert len(trained) == len(grown.fits) == 5 * 3 + 8 * 2
    assert (grown.extent("toy", "network"), grown.extent("other", "network")) == ((5, 3), (8, 2))
    assert_same_fits(grown, rerun_benchmark(grown, last.datasets).record)


@pytest.mark.slow
def test_a_tuned_record_grows_in_wide_batches(tmp_path, monkeypatch):
    def tuned(names, n_seeds, rates=(0.01, 0.1)):
        tuning = Tuning(2, {name: {"lr": rates} for name in names}, inner_folds=2)
        return quick(
            conditions=dict.fromkeys(names, Condition(NETWORK, recipe=RECIPE)), tuning=tuning, n_seeds=n_seeds
        )

    small, trained = run(tuned("a", 1), tmp_path, fits_per_batch=2), watch_training(monkeypatch)
    with pytest.raises(InputError, match="the trials of 'a'"):
        run(tuned("ab", 2, (0.01, 0.2)), tmp_path)
    grown = run(tuned("ab", 2), tmp_path)
    assert (len(trained), set(trained)) == (14, grown.fits.keys() - small.fits.keys())
    assert_same_fits(run(tuned("ab", 2), fits_per_batch=2), load_record(tmp_path))


def test_a_limit_that_is_lifted_grows_the_record(tmp_path):
    run(quick(conditions={"forest": replace(FOREST, max_seeds=1)}, n_seeds=2), tmp_path)
    assert len(load_record(tmp_path).fits) == 2
    run(quick(n_seeds=2), tmp_path)
    assert len(load_record(tmp_path).fits) == 4
    with pytest.raises(InputError, match="dataset in max_seeds"):
        quick(conditions={"forest": replace(FOREST, max_seeds={"tyo": 1})})


def decided(folder, **options):
    options = {"control": FOREST, "context": {}, "splits": Folds(4), "max_fits": 16} | options
    return decide({"toy": table()}, LogisticRegression(), record_path=folder, **options)


@pytest.mark.parametrize("damaged", ["rows.npz", "record.json", "fits/*-split0-seed0-*"])
def test_rounds_repair_a_damaged_file(tmp_path, damaged, monkeypatch):
    first, trained = decided(tmp_path, max_fits=32), watch_training(monkeypatch)
    os.truncate(min(tmp_path.glob(damaged)), 200)
    decided(tmp_path, max_fits=32)
    assert len(trained) == damaged.startswith("fits")
    assert_same_fits(first.record, load_record(tmp_path))


@pytest.mark.parametrize(
    ("context", "named"),
    [({}, "'damped' is missing"), ({"damped": LogisticRegression(C=0.1)}, "C was 0.01 and is now 0.1")],
)
def test_rounds_are_refused_for_their_context_before_they_train(tmp_path, context, named, monkeypatch):
    decided(tmp_path, context={"damped": LogisticRegression(C=0.01)})
    before, trained = contents(tmp_path), watch_training(monkeypatch)
    with pytest.raises(InputError, match=named):
        decided(tmp_path, max_fits=64, context=context)
    assert (trained, contents(tmp_path)) == ([], before)


def test_rounds_that_end_with_other_fits_give_their_result_and_leave_the_record(tmp_path, caplog):
    held = run(quick(n_seeds=2), tmp_path)
    with growing_run(tmp_path) as rounds:
        rounds.run(quick(splits=Folds(2, repeats=2)))
        assert len(rounds.run(quick(splits=Folds(2, repeats=3)), last=True).fits) == 6
    assert load_record(tmp_path).id == held.id
    assert "keeps the record that it had" in caplog.text
