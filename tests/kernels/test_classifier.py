import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import sklearn
from scipy import special
from sklearn.metrics import recall_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.kernels import fidelity_kernel, machines, projected_kernel
from hqnn_jax.kernels.classifier import RBFKernelClassifier
from hqnn_jax.kernels.quantum_classifier import rbf_control, separable_kernel
from hqnn_jax.training import load_model, save_model

FIXTURES = Path(__file__).parents[1] / "fixtures"


def table(n_rows, seed=0):
    """Rows, labels of which about a sixth are 1, and the true chances."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 3))
    chances = special.expit(2.5 * x[:, 0] + x[:, 1] - 3)
    return x, (rng.random(n_rows) < chances).astype(int), chances


X, Y, _ = table(300)
NEW_X, NEW_Y, CHANCES = table(1000, seed=1)


def mixed_frame():
    frame = pd.DataFrame(X[:60], columns=["a", "b", "c"]).assign(kind=["x", "y", "z"] * 20)
    frame.loc[3, "a"] = np.nan
    return frame, np.array(["low", "mid", "high"])[np.digitize(X[:60, 0], [-0.5, 0.5])]


@pytest.mark.parametrize(("name", "kernel"), [("fidelity", fidelity_kernel), ("projected", projected_kernel)])
def test_it_is_scikit_learns_svm_on_the_gram_matrix(name, kernel):
    settings = {"C": 3, "class_weight": "balanced"}
    weights = np.linspace(0.5, 2, 100)
    ours = QuantumKernelClassifier(kernel=name, bandwidth=0.5, calibration=None, **settings)
    ours.fit(X[:100], Y[:100], weights)
    gram = np.asarray(kernel("iqp", StandardScaler().fit(X[:100]).transform(X[:256]), bandwidth=0.5))
    settings["class_weight"] = {c: weights.sum() / 2 / weights[Y[:100] == c].sum() for c in (0, 1)}
    theirs = SVC(kernel="precomputed", **settings).fit(gram[:100, :100], Y[:100], weights)
    # The solver stops at a tolerance of 1e-3.
    expected = theirs.decision_function(gram[100:, :100])
    np.testing.assert_allclose(ours.decision_function(X[100:256]), expected, atol=5e-3)
    assert not hasattr(ours, "predict_proba")


def test_the_control_is_an_rbf_svm_on_the_same_reduced_features():
    wide = np.hstack([X, X**2])
    quantum = QuantumKernelClassifier(n_qubits=3, bandwidth=0.6, calibration=None)
    control = rbf_control(quantum).fit(wide, Y)
    np.testing.assert_array_equal(quantum._fit_features(wide), x := control._fit_features(wide))
    assert x.shape == (300, 3) and x.std() == pytest.approx(0.6)
    expected = SVC(gamma=1 / 4).fit(x, Y).decision_function(x)
    np.testing.assert_allclose(control.decision_function(wide), expected, atol=5e-3)


def test_without_entanglement_a_ring_of_rotations_is_the_angle_kernel():
    def rings(row, wires):
        qml.BasicEntanglerLayers(jnp.stack([row / 2] * 2), wires)

    models = separable_kernel(QuantumKernelClassifier(rings)), QuantumKernelClassifier("angle")
    np.testing.assert_allclose(*(model.fit(X, Y).predict_proba(NEW_X) for model in models), atol=5e-3)


@pytest.mark.parametrize("size", [{}, {"max_exact_rows": 100, "n_landmarks": 40}])
def test_class_weights_move_the_labels_and_the_probabilities_stay_true(size):
    plain, weighted = (
        QuantumKernelClassifier(bandwidth=0.3, class_weight=weight, **size).fit(X, Y)
        for weight in (None, "balanced")
    )
    assert recall_score(NEW_Y, weighted.predict(NEW_X)) > recall_score(NEW_Y, plain.predict(NEW_X)) + 0.1
    for model in plain, weighted:
        assert np.abs(model.predict_proba(NEW_X)[:, 1] - CHANCES).mean() < 0.06
        assert model.fit_findings_.codes == ("NYSTROEM",) * bool(size)
        assert len(model.anchors_) <= size.get("n_landmarks", 300)


def test_the_linear_solver_finds_what_liblinear_finds():
    costs, signs = np.linspace(0, 5, 300), 2.0 * Y - 1
    ours = machines.solve_linear(X, signs, costs, None)
    theirs = LinearSVC(tol=1e-10, intercept_scaling=1000, dual=False).fit(X, signs, costs)
    np.testing.assert_allclose(np.append(*ours), np.append(theirs.coef_, theirs.intercept_), atol=1e-4)


def test_nystroem_features_of_all_rows_restore_the_gram_matrix():
    gram = np.exp(-((X[:40, None] - X[:40]) ** 2).sum(axis=-1))
    features = gram @ machines.whitening(gram)
    np.testing.assert_allclose(features @ features.T, gram, atol=1e-5)


def test_landmarks_cover_a_rare_class():
    codes = (np.arange(1000) < 7).astype(int)
    rows = machines.landmark_rows(codes, 30, np.random.default_rng(0))
    assert len(set(rows)) == 30 and codes[rows].sum() == 7


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"kernel": "projected", "gamma": 1e4}, "smaller bandwidth"),
        ({"bandwidth": 1e-3}, "larger bandwidth"),
        ({"bandwidth": 0.05, "shots": 20}, r"well over \d+ shots"),
    ],
)
def test_a_concentrated_kernel_gets_a_warning_with_the_remedy(settings, remedy):
    with pytest.warns(UserWarning, match=f"has concentrated.*{remedy}"):
        model = QuantumKernelClassifier(**settings).fit(X, Y)
    assert model.fit_findings_.codes == ("KERNEL_CONCENTRATED",)


@pytest.mark.parametrize("settings", [{}, {"kernel": "projected"}, {"max_exact_rows": 0, "n_landmarks": 40}])
def test_it_learns_from_shots_and_repeats_its_draws(settings):
    exact, sampled, again = (
        QuantumKernelClassifier(shots=shots, **settings).fit(X, Y).predict_proba(NEW_X)[:, 1]
        for shots in (None, 500, 500)
    )
    np.testing.assert_array_equal(sampled, again)
    assert 1e-3 < np.abs(sampled - exact).mean() < 0.06


@pytest.mark.parametrize("settings", [{}, {"kernel": "projected", "shots": 100, "max_exact_rows": 10}])
def test_a_saved_classifier_predicts_the_same(settings, tmp_path):
    frame, labels = mixed_frame()
    model = QuantumKernelClassifier(n_qubits=3, class_weight={"high": 2}, **settings).fit(frame, labels)
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist()
    assert (loaded.concentration_, loaded.fit_findings_) == (model.concentration_, model.fit_findings_)
    assert model.score(frame, labels) > 0.6


def test_a_file_of_format_1_keeps_its_predictions():
    loaded = load_model(FIXTURES / "kernel-classifier-v1.npz")
    expected = json.loads((FIXTURES / "kernel-classifier-v1-predictions.json").read_text())
    np.testing.assert_allclose(loaded.predict_proba(mixed_frame()[0][:4]), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:A class has one row", "ignore:Column")
def test_the_shared_estimator_passes_scikit_learns_checks():
    reason = "As for SVC, a weight is no repeated row: the scaling and the inner folds differ."
    unmet = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(RBFKernelClassifier(), expected_failed_checks=unmet, on_skip=None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "projceted"}, "did you mean 'projected'"),
        ({"C": 0}, "above 0"),
        ({"bandwidth": "auto"}, "above 0"),
        ({"gamma": 2}, "belongs to kernel='projected'"),
        ({"class_weight": {0: 0}}, "weight above 0"),
        ({"n_qubits": 0}, "n_qubits"),
        ({"shots": 0}, "shots"),
        ({"noise": 0.1}, "Noise"),
        ({"noise": Noise(readout_error=(0.1, 0.1))}, "readout"),
        ({"max_exact_rows": 10**6}, "at most 20,000"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        QuantumKernelClassifier(**settings).fit(X, Y)


@pytest.mark.parametrize("seed", range(30))
def test_calibration_keeps_the_ranking(seed):
    rng = np.random.default_rng(seed)
    y = (np.arange(120) < 6).astype(int)
    x = rng.normal(size=(120, 3)) + np.outer(y, [seed % 2, 0, 0])
    raw, calibrated = (RBFKernelClassifier(calibration=kind).fit(x, y) for kind in (None, "platt"))
    order = np.argsort(raw.decision_function(NEW_X[:50]))
    chances = calibrated.predict_proba(NEW_X[:50])[order, 1]
    assert (np.diff(chances) >= 0).all() and chances[-1] > chances[0]


def test_weights_count_as_rows_in_the_calibration():
    model = RBFKernelClassifier().fit(X, Y, np.where(Y, 5.0, 1.0))
    x, y, _ = table(5000, seed=2)
    found, true = (np.average(each, weights=np.where(y, 5, 1)) for each in (model.predict_proba(x)[:, 1], y))
    assert found == pytest.approx(true, abs=0.05)


@pytest.mark.filterwarnings("ignore:Column")
def test_copies_do_not_make_the_probabilities_sure_of_noise():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 6)).repeat(4, axis=0), rng.integers(2, size=80).repeat(4)
    new = rng.normal(size=(200, 6))
    spreads = [
        RBFKernelClassifier(bandwidth=1.5, C=100, as_is=as_is).fit(x, y).predict_proba(new)[:, 1].std()
        for as_is in (False, True)
    ]
    assert spreads[0] < 0.12 and spreads[1] > 0.25


def test_an_id_is_no_feature_and_an_unseen_category_is_reported(caplog):
    frame, labels = mixed_frame()
    with caplog.at_level("INFO", "hqnn_jax"):
        model = RBFKernelClassifier().fit(frame.assign(id=np.arange(60)), labels)
    assert model.n_columns_ == 6 and "'id'" in caplog.text
    model.predict(frame[:2].assign(kind=["x", "new"], id=0))
    assert "In column 'kind', 1 cell holds a category that was unseen" in caplog.text


@pytest.mark.parametrize(("settings", "width"), [({"n_qubits": 5}, 4), ({"encoding": Circuit(5, 0)}, 5)])
def test_text_columns_of_low_rank_with_pandas_output(settings, width):
    frame = pd.DataFrame(np.array(list("abc"))[np.digitize(X[:, :2], [0, 1])], columns=["a", "b"])
    with sklearn.config_context(transform_output="pandas"):
        model = QuantumKernelClassifier(**settings).fit(frame, Y)
        assert model.n_columns_ == width and model.score(frame, Y) > 0.85


def test_a_kernel_that_is_too_large_for_its_table_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(QuantumKernelClassifier, "fit", lambda *_: pytest.fail("It trained."))
    wide = np.random.default_rng(0).normal(size=(300, 30))
    QuantumKernelClassifier(n_qubits=30).check_size(300, 3)
    experiment = hq.Experiment({"t": (wide, Y)}, {"kernel": QuantumKernelClassifier(n_qubits=30)})
    with pytest.raises(InputError, match="fewer qubits"):
        hq.run(experiment)
