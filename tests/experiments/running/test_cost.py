"""The cost of a run is said before it starts, and comes from sizes alone."""

import logging
import re
from dataclasses import replace

import pytest
from sklearn.neighbors import KNeighborsClassifier

from hqnn_jax import Condition, Tuning, run
from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.experiments import FitKey, FitRecord
from hqnn_jax.experiments.running.cost import seconds_per_fit
from hqnn_jax.experiments.running.worker import Worker
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe
from tests.experiments.toys import HYBRID, NETWORK, experiment, table, without_fits


@pytest.fixture
def notes(caplog, monkeypatch):
    """The log as it stood when each fit began. Nothing is trained."""
    seen = []

    def untrained(self, job):
        seen.append(caplog.text)
        return {key: FitRecord("diverged", 0) for key in job}

    monkeypatch.setattr(Worker, "run", untrained)
    caplog.set_level(logging.INFO, "hqnn_jax")
    return seen


def test_a_run_names_its_engine_and_time_first_and_counts_only_new_fits(notes, caplog, tmp_path):
    conditions = {"hybrid": HYBRID, **experiment().conditions}
    run(experiment(conditions=conditions), tmp_path, n_jobs=1)
    said = r"12 fits to train: about \d+ seconds on 1 core\. 'hybrid' runs on the \w+ engine"
    assert re.search(said, notes[0])
    run(experiment(conditions=conditions, n_seeds=3), tmp_path)
    assert "24 fits to train" in notes[-1]
    caplog.clear()
    run(experiment(conditions=conditions, n_seeds=3), tmp_path)
    assert "to train" not in caplog.text
    assert "costly" not in notes[-1]


def test_a_costly_circuit_says_what_would_be_cheap(notes):
    def costly(circuit, **options):
        hybrid = Condition(SerialHybrid(circuit, **options), recipe=Recipe(max_epochs=2000, patience=None))
        run(experiment(conditions={"hybrid": hybrid}, n_seeds=20), n_jobs=1)
        return notes[-1].splitlines()[-1]

    assert re.search(
        r"'hybrid' is costly: about \d+ (hours|days).*Cheaper: [23] layers \(.*\d+ qubits",
        costly(Circuit(14, 5)),
    )
    shifted = costly(Circuit(6, 3), backend=Backend(diff_method="parameter-shift"))
    assert "Cheaper: the device 'hqnn.jax' with its own gradient" in shifted


def test_a_device_outside_jax_gets_no_time(notes):
    hybrid = SerialHybrid(Circuit(2, 1), backend=Backend("lightning.qubit"))
    run(experiment(conditions={"hybrid": hybrid}))
    assert "their time depends on the device. 'hybrid' runs on lightning.qubit." in notes[0]


def test_the_estimate_follows_rows_epochs_and_the_circuit():
    recipe = Recipe(max_epochs=200, patience=None)
    conditions = {
        "network": Condition(NETWORK, recipe=recipe),
        "hybrid": Condition(SerialHybrid(Circuit(6, 3)), recipe=recipe),
        "longer": Condition(SerialHybrid(Circuit(6, 3)), recipe=replace(recipe, max_epochs=600)),
    }
    found = seconds_per_fit(
        experiment({"small": table(n_rows=4000), "large": table(n_rows=20_000)}, conditions=conditions)
    )
    small, large = found.values()
    assert small["network"] < small["hybrid"] / 5
    assert small["longer"] / small["hybrid"] == pytest.approx(3, rel=0.05)
    assert large["hybrid"] / small["hybrid"] == pytest.approx(5, rel=0.1)


def test_the_estimate_takes_the_epochs_that_a_record_has():
    planned = experiment(conditions={"hybrid": HYBRID})
    fits = {FitKey("toy", "hybrid", split): FitRecord("ok", 0, epochs=600 + 200 * split) for split in (0, 1)}
    fixed = experiment(conditions={"hybrid": Condition(HYBRID, recipe={"max_epochs": 700, "patience": None})})
    found = seconds_per_fit(planned, replace(without_fits(planned), fits=fits))
    assert found == seconds_per_fit(fixed) != seconds_per_fit(planned)


def test_trials_count_and_an_unknown_estimator_does_not(notes):
    recipe = Recipe(max_epochs=200, patience=None)
    conditions = {"network": Condition(NETWORK, recipe=recipe), "neighbours": KNeighborsClassifier()}
    alone, tuned = (
        experiment(conditions=conditions, tuning=each) for each in (None, Tuning(2, {"lr": [0.01, 0.1]}))
    )
    once, twice = seconds_per_fit(alone)["toy"], seconds_per_fit(tuned)["toy"]
    assert twice == {"network": pytest.approx(2 * once["network"]), "neighbours": None}
    run(alone)
    assert "not counting 4 of scikit-learn estimators" in notes[0]
