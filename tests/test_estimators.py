import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.linear_model import LinearRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hqnn_jax import estimators
from hqnn_jax.circuits import Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.estimators import HybridClassifierEstimator, HybridRegressorEstimator
from hqnn_jax.models import VQC
from hqnn_jax.training import load_model, save_model
from tests.benchmarks.estimator_checks import unexcused_failures
from tests.training.samples import Linear, compilations, rare_classes, table

X, Y = table(300)
NEW = table(1000, seed=1)[0]


def classifier(**settings):
    """The wrapper around the cheapest model to compile."""
    return HybridClassifierEstimator(Linear(), lr=0.05, **settings)


@pytest.mark.parametrize("kind", [HybridClassifierEstimator, HybridRegressorEstimator])
@pytest.mark.slow
def test_scikit_learns_checks(kind, monkeypatch):
    # The checks compile for a dozen shapes of table, so here a linear model stands in for the circuit.
    # `python -m tests.benchmarks.estimator_checks` runs them on the real defaults.
    monkeypatch.setattr(estimators, "SerialHybrid", lambda circuit: Linear())
    results = check_estimator(kind(lr=0.05), on_fail=None, on_skip=None)
    assert len(results) > 45 and not unexcused_failures(results)


@pytest.mark.parametrize(
    ("estimator", "load", "least"),
    [(HybridClassifierEstimator(), load_wine, 0.92), (HybridRegressorEstimator(), load_diabetes, 0.4)],
)
def test_the_defaults_learn(estimator, load, least):
    scores = cross_val_score(estimator, *load(return_X_y=True), cv=KFold(3, shuffle=True, random_state=0))
    assert scores.mean() > least


def test_a_grid_search_over_numbers_compiles_nothing_more():
    classifier().fit(X, Y).predict(X)
    grid = {"hybridclassifierestimator__lr": [0.0, 0.05]}
    with compilations() as seen:
        search = GridSearchCV(make_pipeline(StandardScaler(), classifier()), grid, cv=2, scoring="roc_auc")
        search.fit(X, Y)
    assert search.best_index_ == 1 and search.best_score_ > 0.85 and not seen


@pytest.mark.parametrize("method", ["temperature", "platt"])
def test_calibration_maps_the_optimal_threshold_and_leaves_predict_unchanged(method):
    raw, calibrated = classifier().fit(X, Y), classifier(calibration=method).fit(X, Y)
    np.testing.assert_array_equal(calibrated.predict(NEW), raw.predict(NEW))
    assert (
        calibrated.threshold_ == calibrated.calibrator_([special.logit(raw.threshold_)])[0] != raw.threshold_
    )
    fixed = classifier(calibration=method, threshold=0.8).fit(X, Y)
    np.testing.assert_array_equal(fixed.predict(NEW), calibrated.predict_proba(NEW)[:, 1] >= 0.8)


def test_separable_rows_are_calibrated_too():
    fitted = classifier(calibration="platt").fit(X + 9 * Y[:, None], Y)
    assert fitted.calibrator_.slope > 0 and fitted.score(X + 9 * Y[:, None], Y) == 1


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"loss": "focal"}])
def test_probabilities_keep_the_real_share_of_a_rare_class(settings, tmp_path):
    x, y, true = rare_classes(4000)
    fitted = classifier(**settings).fit(x, y)
    assert fitted.predict_proba(x)[:, 1].mean() == pytest.approx(true[:, 1].mean(), abs=0.02)
    save_model(fitted, tmp_path / "model")
    loaded = load_model(tmp_path / "model", custom=[Linear])
    np.testing.assert_array_equal(loaded.predict_proba(x), fitted.predict_proba(x))


def test_a_vqc_learns_from_columns_of_any_scale():
    x, y = load_breast_cancer(return_X_y=True)
    fitted = HybridClassifierEstimator(VQC(Circuit(2, 2))).fit(x[::2, [3, 23]], y[::2])
    assert matthews_corrcoef(y[1::2], fitted.predict(x[1::2, [3, 23]])) > 0.7


def test_sample_weights_give_the_weighted_least_squares_line():
    x = np.random.default_rng(0).normal(size=(2000, 1))
    is_steep = np.arange(2000) % 2
    y, weights = x[:, 0] * (1 + 2 * is_steep), np.where(is_steep, 0.9, 0.1)
    fitted = HybridRegressorEstimator(Linear()).fit(x, y, sample_weight=weights)
    expected = LinearRegression().fit(x, y, sample_weight=weights)
    np.testing.assert_allclose(fitted.predict([[-1], [1]]), expected.predict([[-1], [1]]), atol=0.1)


def test_a_row_of_weight_zero_is_no_row():
    x, y = np.vstack([X, 100 * X[:50]]), np.append(Y, 1 - Y[:50])
    weighted = classifier().fit(x, y, sample_weight=np.arange(350) < 300)
    np.testing.assert_array_equal(weighted.predict_proba(NEW), classifier().fit(X, Y).predict_proba(NEW))


def test_class_weights_act_as_costs():
    labels = np.array(["no", "yes"])[Y]
    plain, costly = (classifier(class_weight=weight).fit(X, labels) for weight in (None, {"yes": 10}))
    assert (costly.predict(NEW) == "yes").mean() > (plain.predict(NEW) == "yes").mean() + 0.1


def test_a_frame_with_text_and_gaps_is_learnt_and_saved(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "side": np.where(X[:, 2] > 0, "left", "right")})
    frame.loc[::10, "a"] = np.nan
    fitted = classifier(as_is=True).fit(frame, frame["side"] == "left")
    assert fitted.score(frame, frame["side"] == "left") == 1
    save_model(fitted, tmp_path / "model")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model", custom=[Linear]).predict(frame.iloc[:, ::-1]), fitted.predict(frame)
    )


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"threshold": "best"}, Y, "'optimal' or a probability"),
        ({"threshold": 0.3}, np.arange(300) % 3, "for two classes"),
        ({"calibration": "platt"}, np.arange(300) % 3, "for two classes"),
        ({"class_weight": {2: 1.0}}, Y, "Unknown label in class_weight"),
        ({"validation_fraction": 1}, Y, "validation_fraction"),
        ({"lr": 3e38}, Y, "diverged"),
    ],
)
def test_bad_settings_are_refused(settings, y, message):
    with pytest.raises(InputError, match=message):
        classifier().set_params(**settings).fit(X, y)
