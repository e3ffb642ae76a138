"""Each fit chooses among its trials, from its own training rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss

from hqnn_jax import Condition, Folds, InputError, Tuning, load_record, rerun_benchmark, run
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import FitKey, NoiseSweep
from hqnn_jax.experiments.rerun import differing_fits
from hqnn_jax.experiments.running import choosing
from hqnn_jax.kernels.classifier import RBFKernelClassifier
from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe
from tests.experiments.running.test_leakage import with_other_test_rows
from tests.experiments.toys import HYBRID, NETWORK, GivenSplits, assert_same_fits, experiment, table

RECIPE = Recipe(lr=0.05, batch_size=32, max_epochs=12)
MODELS, FACTORS = [NETWORK, MLP((5,), activation="relu")], [0.2, 3.0, 400.0]
SPACES = {
    "network": {"model": MODELS, "decay_factor": FACTORS},
    "logistic": {"C": list(np.geomspace(1e-4, 10, 6))},
}
CONDITIONS = {"network": Condition(NETWORK, recipe=RECIPE), "logistic": LogisticRegression()}


def choosing_experiment(datasets=None, **options):
    return experiment(
        datasets, **{"conditions": CONDITIONS, "tuning": Tuning(6, SPACES), "n_seeds": 2} | options
    )


@pytest.fixture
def early_rungs(monkeypatch):
    monkeypatch.setattr(choosing, "RUNGS", ((12, 1 / 2), (24, 1 / 4)))


def test_each_seed_keeps_the_fit_that_would_have_the_least_validation_loss_alone():
    record = run(choosing_experiment())
    data = record.datasets["toy"]
    split = data.splits[1]
    recipes = [replace(RECIPE, weight_decay=k * (1.5 / len(split.fit))) for k in FACTORS]
    records_alone = [
        run(experiment(conditions={"network": Condition(model, recipe=recipe)}, n_seeds=2))
        for model in MODELS
        for recipe in recipes
    ]
    for seed in range(2):
        key = FitKey("toy", "network", 1, seed)
        alone = [other.fits[key] for other in records_alone]
        y = data.y[split.validation]
        losses = [log_loss(y, expit(fit.validation_logits.astype(float))) for fit in alone]
        assert -record.trial_scores(*key[:4]) == pytest.approx(losses)
        assert record.chosen_trial(*key[:4]) == np.argmin(losses)
        np.testing.assert_array_equal(record.fits[key].test_logits, alone[np.argmin(losses)].test_logits)
        assert record.fits[key].n_parameters == alone[np.argmin(losses)].n_parameters
    assert len(record.tuning_choices()) == len(record.fits) == 16
    assert record.fits[FitKey("toy", "network", 0)].choice["trials"][3]["name"] == (
        "hidden=[5], activation=relu, decay_factor=0.2"
    )


def test_changing_a_splits_test_rows_and_labels_changes_nothing_that_it_chose(early_rungs):
    X, y = table()
    splits = Folds(4).split(as_dataset((X, y)), 0)
    first, second = (
        run(choosing_experiment({"toy": data}, splits=GivenSplits(splits)))
        for data in [(X, y), with_other_test_rows(X, y, splits[1])]
    )
    for key, fit in first.fits.items():
        # The other splits train on those rows, so their choices show that the change is seen.
        assert (fit.choice == second.fits[key].choice) == (key.split == 1)
    assert any(trial["dropped"] for trial in first.fits[FitKey("toy", "network", 1)].choice["trials"])


def test_hopeless_trials_stop_early_and_the_others_train_as_they_would_have(early_rungs, monkeypatch):
    raced, in_batches = run(choosing_experiment()), run(choosing_experiment(), fits_per_batch=4)
    monkeypatch.setattr(choosing, "RUNGS", ())
    whole = run(choosing_experiment())
    for key, fit in raced.fits_of("toy", "network").items():
        trials = list(zip(fit.choice["trials"], whole.fits[key].choice["trials"], strict=True))
        assert [own["epochs"] for own, _ in trials if own["dropped"]] == [3] * 3
        assert all(own == other for own, other in trials if not own["dropped"])
        assert trials[2][0]["dropped"] and trials[5][0]["dropped"]
        assert in_batches.fits[key].choice["chosen"] == fit.choice["chosen"]
        np.testing.assert_allclose(in_batches.fits[key].test_logits, fit.test_logits, atol=1e-4)


def test_trials_of_another_pace_are_never_dropped(early_rungs):
    record = run(choosing_experiment(tuning=Tuning(4, {"lr": [0.0, 0.001, 0.01, 0.1]}), n_seeds=1))
    assert {trial["epochs"] for trial in record.fits[FitKey("toy", "network", 0)].choice["trials"]} == {12}


def test_another_metric_chooses_in_place_of_the_loss():
    conditions = {"logistic": Condition(LogisticRegression(), recipe={"metric": "pr_auc"})}
    record = run(experiment(conditions=conditions, tuning=Tuning(6, {"logistic": SPACES["logistic"]})))
    fit, data = record.fits[FitKey("toy", "logistic", 0)], record.datasets["toy"]
    expected = average_precision_score(data.y[data.splits[0].validation], fit.validation_logits)
    assert (fit.choice["by"], max(record.trial_scores("toy", "logistic", 0))) == (
        "PR-AUC",
        pytest.approx(expected),
    )


def test_the_sweeps_are_those_of_the_winner():
    conditions = {"hybrid": Condition(HYBRID, recipe=RECIPE, sweeps=[NoiseSweep([0.0, 0.1])])}
    record = run(experiment(conditions=conditions, tuning=Tuning(2, {"decay_factor": [1000.0, 1.0]})))
    for fit in record.fits.values():
        assert fit.choice["chosen"] == 1
        np.testing.assert_allclose(fit.swept_logits["noise=0.0"], fit.test_logits, atol=1e-4)


class Raises(BaseEstimator):
    def fit(self, X, y):
        raise MemoryError("out of memory")


def test_a_trial_that_fails_cannot_win_and_is_reported():
    def outcome(models):
        tuning = Tuning(2, {"own": {"model": models}})
        return run(experiment(conditions={"own": models[0]}, tuning=tuning)).fits[FitKey("toy", "own", 0)]

    fit = outcome([Raises(), LogisticRegression()])
    assert (fit.status, fit.choice["chosen"], fit.findings[0]["code"]) == ("ok", 1, "TRIAL_FAILED")
    assert (outcome([Raises()]).status, outcome([Raises()]).choice["chosen"]) == ("error", None)


def test_a_kernels_trials_run_on_a_sample_first_and_the_winner_on_all_rows(monkeypatch):
    monkeypatch.setattr(choosing, "SCREENING_ROWS", 50)
    tuning = Tuning(5, {"rbf": {"bandwidth": [0.25, 0.5, 1.0, 30.0, 100.0]}})
    record = run(experiment(conditions={"rbf": RBFKernelClassifier()}, tuning=tuning))
    key = FitKey("toy", "rbf", 0)
    assert [trial["dropped"] for trial in record.fits[key].choice["trials"]] == [False] * 3 + [True] * 2
    alone = run(experiment(conditions={"rbf": RBFKernelClassifier(**record.chosen_settings(*key[:4]))}))
    np.testing.assert_array_equal(record.fits[key].test_logits, alone.fits[key].test_logits)


def test_a_record_keeps_its_choices_and_other_candidates_are_another_experiment(tmp_path):
    record = run(choosing_experiment(), tmp_path)
    assert load_record(tmp_path).tuning_choices() == record.tuning_choices()
    assert_same_fits(record, run(choosing_experiment(), tmp_path))
    assert not differing_fits(record, rerun_benchmark(tmp_path, {"toy": table()}).record)
    other = SPACES | {"network": {"model": MODELS[::-1], "decay_factor": FACTORS}}
    for damaged in (False, True):
        if damaged:
            (tmp_path / "record.json").unlink()
        with pytest.raises(InputError, match="different experiment"):
            run(choosing_experiment(tuning=Tuning(6, other)), tmp_path)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"model": [NETWORK, LogisticRegression()]}, "mix modules and estimators"),
        ({"model": [NETWORK, MLP(n_outputs=3)]}, "gives 3 outputs"),
        ({"decay_factor": [-1]}, "decay_factor must be"),
    ],
)
def test_every_trial_is_checked_before_training(space, message):
    with pytest.raises(InputError, match=message):
        run(choosing_experiment(tuning=Tuning(2, {"network": space})))
