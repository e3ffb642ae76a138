"""A fixed circuit's readouts as further columns."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.cli import main
from hqnn_jax.estimators import QuantumFeatures
from hqnn_jax.export import as_qnode
from hqnn_jax.kernels.features import FourierFeatures

X = np.random.default_rng(0).normal(size=(300, 5)) @ np.random.default_rng(1).normal(size=(5, 5)) + 3
CIRCUIT = Circuit(3, 2, entangler="brickwork", readout="neighbours", init="uniform")


def test_the_new_columns_are_the_readouts_of_default_qubit():
    features = QuantumFeatures(CIRCUIT, bandwidth=0.5).fit(X[:, :3])
    expected = as_qnode(CIRCUIT, device="default.qubit")(0.5 * scale(X[:, :3]), features.weights_)
    np.testing.assert_allclose(
        features.transform(X[:, :3]), np.column_stack([X[:, :3], *expected]), atol=1e-5
    )
    assert features.get_feature_names_out()[[0, -1]].tolist() == ["x0", "quantumfeatures4"]


def test_a_wider_table_gives_its_principal_components_to_both_maps():
    quantum = QuantumFeatures(CIRCUIT).fit(X)
    fourier = quantum.fourier_control().fit(X)
    components = scale(PCA(3).fit_transform(scale(X)))
    np.testing.assert_allclose(abs(scale(X) @ quantum.mixing_), abs(components), atol=1e-8)
    np.testing.assert_array_equal(fourier.mixing_, quantum.mixing_)
    assert fourier.transform(X).shape == quantum.transform(X).shape == (300, 10)


@pytest.mark.parametrize("features", [QuantumFeatures(Circuit(2, 1)), FourierFeatures(2, 3)])
def test_it_is_a_scikit_learn_transformer(features):
    check_estimator(features, on_skip=None)


@pytest.mark.slow
def test_64_qubits_give_each_light_cones_readout():
    wide = Circuit(64, 1, entangler="brickwork", init="uniform")
    features = QuantumFeatures(wide).fit(X)
    node = as_qnode(Circuit(4, 1, entangler="brickwork"), device="default.qubit")
    expected = node(scale(X)[:, :4], features.weights_[:, :4])[:2]
    np.testing.assert_allclose(features.transform(X)[:, 5:7], np.transpose(expected), atol=1e-5)


@pytest.mark.slow
def test_labels_that_follow_a_readout_get_a_yes_against_both_controls(tmp_path, capsys):
    rows = np.random.default_rng(0).normal(size=(300, 4))
    readout = QuantumFeatures(Circuit(4, 2, entangler="brickwork", init="uniform")).fit_transform(rows)[:, 6]
    table = pd.DataFrame(rows, columns=list("abcd")).assign(label=(readout > np.quantile(readout, 0.7)) * 1)
    table.to_csv(tmp_path / "data.csv", index=False)
    options = ["--model", "features", "--qubits", "4", "--max-fits", "20", "--out", str(tmp_path / "run")]
    assert main(["decide", str(tmp_path / "data.csv"), *options, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["answers"]["data"]
    assert found["answer"] == found["further_controls"]["boosted_trees"]["answer"] == "yes"
    assert next(iter(found["chosen"]["hybrid"])).startswith("bandwidth=1.0")
    record = hq.load_record(tmp_path / "run")
    assert [len(trials) for trials in record.trials.values()] == [12, 12, 12]
    assert "random Fourier" in " ".join((tmp_path / "run" / "paper.tex").read_text(encoding="utf-8").split())
    assert main(["compare", str(tmp_path / "data.csv"), "--model", "features"]) == 2
