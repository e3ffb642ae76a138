import numpy as np
import pennylane as qml
import pytest

import hqnn_jax as hq
from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import read_result
from hqnn_jax.experiments.running import worker
from hqnn_jax.experiments.running.batching import Batcher
from hqnn_jax.models import MLP, VQC, SerialHybrid
from hqnn_jax.storage import to_json
from hqnn_jax.training import Recipe
from tests.experiments.designs.tables import blobs, line

SMALL = {"n_qubits": 2, "n_layers": 1}
BROKEN_LR = 0.07


def dry_run(**options):
    return hq.search(*blobs(), dry_run=True, **SMALL | options)


def statuses(result):
    return [row["status"] for row in result.rows]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """One circuit that learns and one that cannot, at three rates, of which one raises in mid-run."""
    compiled, compile_once, start_all = [], Batcher._compile, worker.start_all

    def counting(self, model, function, *arguments):
        compiled.append((model, function))
        return compile_once(self, model, function, *arguments)

    def breaking(entrants, *arguments):
        if entrants[0].fits[0].recipe.lr == BROKEN_LR:
            raise MemoryError("out of memory")
        return start_all(entrants, *arguments)

    folder = tmp_path_factory.mktemp("search")
    axes = {
        "n_qubits": 2,
        "n_layers": [0, 1],
        "lr": [0.0, BROKEN_LR, 0.1],
        "max_epochs": 10,
        "batch_size": 32,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batcher, "_compile", counting)
        patch.setattr(worker, "start_all", breaking)
        result = hq.search(*blobs(shift=4), record_path=folder, metric="roc_auc", **axes)
    return result, folder, compiled


def test_pruned_and_failed_configurations_are_listed_apart_and_the_rest_are_ranked(searched):
    result, _, _ = searched
    assert statuses(result) == ["ok", "ok", "pruned", "pruned", "pruned", "failed"]
    assert [row["rank"] for row in result.rows] == [1, 2, None, None, None, None]
    assert result.best["lr"] == 0.1 and result.best["mean"] > 0.95
    assert all("NO_TRAINABLE_PARAMETERS" in row["skipped"] for row in result.rows[2:5])
    assert result.rows[5]["skipped"] == "3 of 3 fits failed: MemoryError: out of memory"
    assert "UNMEASURABLE_WEIGHTS" in [finding["code"] for finding in result.best["findings"]]
    assert "6 configurations: 2 ranked, 3 pruned, 1 failed." in str(result)


def test_a_pruned_configuration_is_never_trained_and_rates_share_a_compilation(searched):
    result, _, compiled = searched
    assert len(result.record.fits) == result.n_fits == 9
    assert {model.circuit.n_layers for model, _ in compiled} == {1}
    assert len(compiled) == len(set(compiled))


def test_the_record_alone_gives_the_same_result_and_the_best_model(searched):
    result, folder, _ = searched
    again = read_result(hq.load_record(folder))
    assert to_json(again.to_dict()) == to_json(result.to_dict())
    assert again.model() == result.model() == SerialHybrid(Circuit(2, 1))
    assert again.recipe(patience=3) == Recipe(
        lr=0.1, max_epochs=10, batch_size=32, patience=3, metric="roc_auc"
    )
    changed = again.model(n_layers=3, shots=10, dropout=0.1)
    assert changed == SerialHybrid(Circuit(2, 3), backend=Backend(shots=10), dropout=0.1)
    with pytest.raises(InputError, match="did you mean 'n_layers'"):
        again.model(layers=2)


def test_a_dry_run_of_200_counts_fits_and_circuits_and_trains_nothing(monkeypatch):
    monkeypatch.setattr(Batcher, "_compile", lambda *_: pytest.fail("it compiled"))
    axes = {"n_layers": [0, 1], "lr": np.geomspace(1e-3, 0.1, 25), "max_epochs": [1, 2, 3, 4]}
    result = dry_run(oversample=True, **axes)
    assert statuses(result) == ["pruned"] * 100 + ["planned"] * 100 and result.n_fits == 300
    # 48 majority fit rows, doubled by SMOTE; one forward pass, and two shifts for 6 weights and 2 inputs.
    assert result.n_circuits == 25 * (1 + 2 + 3 + 4) * 3 * 96 * (1 + 2 * 6 + 2 * 2)
    assert not result.record.fits
    assert "Nothing was trained" in str(result)
    with pytest.raises(InputError, match="No configuration has a score"):
        result.model()


@pytest.mark.parametrize(
    ("prune", "expected"),
    [
        ("none", "planned planned planned planned"),
        ("error", "pruned pruned planned planned"),
        ("untrainable", "pruned pruned pruned planned"),
        ("warning", "pruned pruned pruned pruned"),
        (["UNMEASURABLE_WEIGHTS"], "planned planned pruned pruned"),
    ],
)
def test_each_level_prunes_its_findings(prune, expected):
    assert statuses(dry_run(prune=prune, n_layers=[0, 1], entangler=["none", "ring"])) == expected.split()


def test_flat_gradients_are_untrainable():
    still = SerialHybrid(
        Circuit(entangler="hardware_efficient"), backend=Backend(noise=hq.circuits.Noise(0.74))
    )
    assert "FLAT_GRADIENTS" in dry_run(model=still, prune="untrainable").rows[0]["skipped"]


def test_with_everything_pruned_there_is_still_a_table():
    result = hq.search(*blobs(), n_qubits=2, n_layers=0)
    assert statuses(result) == ["pruned"] and result.best is None and "no winner" in str(result)


def test_a_configuration_that_cannot_run_is_listed_before_training():
    def raising(weights, wires):
        raise RuntimeError("my mistake")

    wide = dry_run(model=VQC(), n_qubits=[3, 4])
    assert statuses(wide) == ["planned", "failed"] and "takes 4 inputs" in wide.rows[1]["skipped"]
    large = dry_run(model=SerialHybrid(backend=Backend("default.qubit")), n_qubits=40)
    assert statuses(large) == ["failed"] and "GiB" in large.rows[0]["skipped"]
    own = dry_run(encoding=["angle", raising, lambda row, wires: qml.AngleEmbedding(row, wires)])
    assert statuses(own) == ["planned", "failed", "planned"] and "my mistake" in own.rows[1]["skipped"]
    assert [row["encoding"] for row in own.rows] == ["angle", "raising", "<lambda>"]


def test_class_weights_after_smote_are_not_trained():
    result = dry_run(class_weight=[None, "balanced"], oversample=True)
    assert statuses(result) == ["planned", "failed"] and "SMOTE" in result.rows[1]["skipped"]


def test_an_axis_of_focal_exponents_turns_the_focal_loss_on():
    assert statuses(dry_run(focal_gamma=[0.5, 1])) == ["planned"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prune": "eror"}, "did you mean 'error'"),
        ({"prune": ["dead_weights"]}, "did you mean 'DEAD_WEIGHTS'"),
        ({"model": MLP()}, "a circuit and a backend"),
        ({"focal_gamma": [1, 2], "recipe": Recipe(loss="cross_entropy")}, "only the focal loss"),
        ({"metric": "r2"}, "Unknown binary metric"),
        ({"oversample": [True, False]}, "True or False"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        dry_run(**options)


def test_regression_is_ranked_by_r2_and_has_no_class_axes():
    assert hq.search(*line(), dry_run=True, **SMALL).metric == "r2"
    with pytest.raises(InputError, match="needs classes"):
        hq.search(*line(), class_weight=["balanced", None])
