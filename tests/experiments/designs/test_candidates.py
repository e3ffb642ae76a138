"""What each side of `decide` chooses among, and the model that a run judged."""

import json

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.data.splits import hold_out_rows
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.experiments.designs import comparison
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.candidates import DEFAULT_CIRCUITS, default_hybrids
from hqnn_jax.models import MLP, SerialHybrid, count_parameters
from hqnn_jax.models.controls import matched_controls
from hqnn_jax.reporting import export_tables
from hqnn_jax.reporting.methods import methods
from hqnn_jax.training import load_model
from tests.experiments.toys import HYBRID, NETWORK, table

QUICK = {"lr": 0.05, "batch_size": 32, "max_epochs": 12, "patience": 4}


@pytest.fixture
def planned(monkeypatch):
    """The setup of the experiment that a call would run."""

    def plan(call):
        seen = []

        def stop(experiment, *_):
            seen.append(RunSetup(experiment, split_datasets(experiment)))
            raise hq.InputError("Stopped before training.")

        monkeypatch.setattr(comparison, "carry_out", stop)
        if isinstance(call, list):
            assert main(["decide", "breast-cancer", *call]) == 2
        else:
            with pytest.raises(hq.InputError, match="Stopped"):
                call()
        return seen[0]

    return plan


def tried(setup, name, n_features=30):
    """Each trial's learner and weight decay."""
    key = hq.experiments.FitKey(next(iter(setup.datasets)), name, 0)
    conditions = [setup.condition(key, trial) for trial in setup.trials_of(key, {})]
    table = setup.experiment.datasets[key.dataset]
    return [
        (
            each.module_for(table, n_features) if each.is_module else repr(each.learner),
            each.recipe.weight_decay,
        )
        for each in conditions
    ]


@pytest.mark.parametrize(
    ("flags", "n_trials", "n_circuits"),
    [
        ([], 12, 4),
        (["--weight-decay", "0.01"], 4, 4),
        (["--model", "parallel"], 12, 4),
        (["--qubits", "4"], 3, 1),
        (["--qubits", "4", "--weight-decay", "0.01"], 1, 1),
        (
            [
                "--qubits",
                "4,8",
                "--layers",
                "1,2",
                "--entangler",
                "brickwork",
                "--weight-decay",
                "0.002,0.02",
            ],
            8,
            4,
        ),
        (["--entangler", "ring,brickwork,ring", "--lr", "0.01,0.1", "--controls", "frozen,catboost"], 12, 2),
    ],
)
def test_every_side_gets_as_many_different_trials(flags, n_trials, n_circuits, planned):
    setup = planned(flags)
    for name in setup.experiment.conditions:
        rates = [trial.get("lr") for trial in setup.trials.get(name, [{}])]
        assert len(set(zip(tried(setup, name), rates, strict=True))) == n_trials, name
    assert len({model.circuit for model, _ in tried(setup, "hybrid")}) == n_circuits
    assert not [each for each in setup.datasets["breast-cancer"].findings if each.code == "UNUSED_SETTING"]


def test_the_command_and_python_have_the_same_default(planned):
    assert planned([]).trials == planned(lambda: hq.decide("breast-cancer")).trials


@pytest.mark.parametrize("n_features", [3, 13, 59, 241])
def test_the_default_circuits_have_nearly_one_size_and_their_controls_four_shapes(n_features):
    sizes = [count_parameters(model, n_features=n_features).live for model in default_hybrids()]
    controls = matched_controls(default_hybrids(), n_features=n_features)
    assert max(sizes) < 1.3 * min(sizes)
    assert len(set(controls)) == 4
    for size, control in zip(sizes, controls, strict=True):
        assert count_parameters(control, n_features=n_features).live == pytest.approx(size, rel=0.08)
    assert all(circuit.entangler != "none" and not circuit.separable for circuit in DEFAULT_CIRCUITS)


def test_each_size_keeps_its_usual_control():
    hybrids = [SerialHybrid(Circuit(n)) for n in (4, 8)]
    assert [(len(mlp.hidden), mlp.activation) for mlp in matched_controls(hybrids, n_features=20)] == [
        (1, "tanh")
    ] * 2


def test_a_single_control_of_ones_own_gets_a_finer_grid_of_decays(planned):
    setup = planned(lambda: hq.decide(table(), control=NETWORK, context={}))
    decays, own = ([decay for _, decay in tried(setup, name)] for name in ("control", "hybrid"))
    assert (len(set(decays)), min(decays), max(decays)) == (12, min(own), max(own))


def test_kernels_that_share_a_control_give_it_more_bandwidths(planned):
    kernels = [QuantumKernelClassifier(name, n_qubits=3) for name in ("iqp", "angle")]
    setup = planned(lambda: hq.decide(table(), kernels, context={}))
    assert len(set(tried(setup, "control"))) == len(set(tried(setup, "hybrid"))) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hybrid": []}, "holds 1 to"),
        ({"hybrid": [HYBRID, LogisticRegression()], "control": NETWORK}, "mix modules and estimators"),
        (
            {"hybrid": [hq.Condition(HYBRID), hq.Condition(NETWORK, oversample=True)]},
            "only in their learners",
        ),
        ({"control": [NETWORK, MLP()], "recipe": {"weight_decay": 0.1}}, "list as many models"),
        ({"hybrid": [HYBRID, NETWORK], "tuning": hq.Tuning(1, {"lr": [0.1]})}, "tuning replaces the lists"),
        ({"hybrid": QuantumKernelClassifier(), "recipe": {"lr": [0.1, 1]}}, "lr has no effect"),
        ({"recipe": {"weight_decay": [0.1, -1]}}, "weight_decay must be"),
        ({"recipe": {"lr": list(np.arange(1, 200) / 1000)}}, "the limit is 1,000"),
        ({"controls": ["catbost"]}, "did you mean 'catboost'"),
    ],
)
def test_lists_that_cannot_be_fair_are_refused(options, message):
    with pytest.raises(hq.InputError, match=message):
        hq.decide(table(), **options)


@pytest.fixture(scope="module")
def judged():
    networks = [NETWORK, MLP((5,), activation="relu")]
    options = {"splits": hq.Folds(4), "max_fits": 16, "recipe": QUICK, "preprocess": PCA(3)}
    return hq.decide({"toy": table()}, networks, context={}, controls=["logistic_regression"], **options)


def test_the_answer_says_what_it_is_about_and_what_won(judged):
    answer = judged.answers["toy"]
    assert "the best of 6 hybrids" in answer["sentence"] and "the best of 6 controls" in answer["sentence"]
    assert (answer["n_fits"], list(answer["context"])) == (16, ["logistic_regression"])
    for side, wins in answer["chosen"].items():
        fits = judged.record.fits_of("toy", side).values()
        winners = [fit.choice["trials"][fit.choice["chosen"]]["name"] for fit in fits]
        assert len(wins) == 6 and wins == {name: winners.count(name) for name in wins}
    assert "validation log loss" in export_tables(judged, format="markdown")["candidates"]
    assert "6 candidates" in methods(judged)


@pytest.mark.parametrize("side", ["hybrid", "control"])
def test_the_runs_choice_is_made_once_more_on_a_table(judged, side):
    X, y = table(seed=1)
    trained = hq.fit_from(judged.record, (X, y), condition=side)
    choice, rows = trained.source["choice"], hold_out_rows(as_dataset((X, y)), 0.2, 0)[1]
    assert choice["scores"].keys() == judged.answers["toy"]["chosen"][side].keys()
    assert choice["scores"][choice["chosen"]] == min(choice["scores"].values())
    assert choice["scores"][choice["chosen"]] == pytest.approx(
        log_loss(y[rows], trained.predict_proba(X[rows]))
    )
    assert (trained.n_features, trained.recipe.lr) == (3, 0.05)


def test_a_model_of_another_task_is_not_fitted_from_a_run(judged):
    X, _ = table()
    with pytest.raises(hq.InputError, match="judged a binary task"):
        hq.fit_from(judged.record, as_dataset((X, X[:, 0]), task="regression"))


@pytest.mark.slow
def test_the_commands_judge_a_list_with_sweeps_and_catboost_and_save_the_winner(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.savetxt(
        "toy.csv", np.column_stack(table()), fmt="%.6g", delimiter=",", header="a,b,c,d,y", comments=""
    )
    lists = ["--qubits", "2", "--layers", "1,2", "--weight-decay", "0.002,0.02", "--epochs", "15"]
    more = ["--no-context", "--controls", "catboost", "--noise", "0.01", "--shots", "100", "--folds", "4"]
    assert main(["decide", "toy.csv", *lists, *more, "--max-fits", "16", "--out", "run", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["mean"] > 0.4 and not row["n_failed"] for row in result["rows"]] == [True] * 3
    assert list(result["sweeps"]["toy"]) == ["noise", "shots"]
    assert main(["rerun", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["identical"]

    assert main(["fit", "toy.csv", "--from", "run", "--out", "m.model", "--lr", "0.1"]) == 2
    assert "leave out --lr" in capsys.readouterr().err
    assert main(["fit", "toy.csv", "--from", "run", "--out", "m.model"]) == 0
    saved = load_model("m.model")
    name = f"n_layers={saved.model.circuit.n_layers}, weight_decay={saved.recipe.weight_decay}"
    assert f"Of the run's 4 candidates, the best is {name}" in capsys.readouterr().out
    assert name in result["answers"]["toy"]["chosen"]["hybrid"]
    assert main(["predict", "m.model", "toy.csv"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"toy.csv", "run", "m.model"}
