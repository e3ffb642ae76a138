import dataclasses

import jax
import numpy as np
import pytest
from scipy import special
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import TemperatureScaler, find_optimal_threshold
from hqnn_jax.training import Recipe, fit, train_model
from hqnn_jax.watching import progress
from tests.training.samples import Linear, assert_same_trees, quickly, rare_classes, table

KEY, RECIPE = (
    jax.random.key(0),
    Recipe(lr=0.05, batch_size=32, max_epochs=20, patience=4, monitor="mcc", smooth_threshold=False),
)
FIT, VALIDATION = table(200), table(100, seed=1)


def test_it_is_fit_with_a_history_and_watching_changes_nothing():
    with progress(live=False) as run:
        trained = train_model(Linear(), RECIPE, KEY, FIT, VALIDATION)
    history, pure = trained.history, quickly(lambda: fit(Linear(), RECIPE, KEY, FIT, VALIDATION))()
    assert_same_trees(trained.params, pure.params, atol=1e-6)
    assert_same_trees(trained.params, train_model(Linear(), RECIPE, KEY, FIT, VALIDATION).params)
    assert (history.n_epochs, history.best_epoch) == (pure.n_epochs, pure.best_epoch)
    assert run.series["loss"] == history.losses.tolist() and len(history.scores) == history.n_epochs
    logits = trained.logits(VALIDATION[0])
    threshold, score = find_optimal_threshold(VALIDATION[1], special.expit(logits))
    assert trained.threshold == history.threshold == threshold
    assert history.best_score == pytest.approx(score, abs=1e-6)
    assert history.temperature == TemperatureScaler.fit(logits, VALIDATION[1]).temperature


def test_preprocessing_learns_from_the_fit_rows_before_oversampling():
    scaler = StandardScaler()
    shifted = VALIDATION[0] + 100, VALIDATION[1]
    trained = train_model(Linear(), RECIPE, KEY, FIT, shifted, preprocess=scaler, oversample=True)
    np.testing.assert_allclose(trained.preprocess[0].mean_, FIT[0].mean(axis=0))
    assert not hasattr(scaler, "mean_")
    plain = train_model(Linear(), RECIPE, KEY, FIT, shifted, preprocess=scaler)
    assert trained.history.losses[0] != plain.history.losses[0]


@pytest.mark.parametrize("method", ["temperature", "platt"])
def test_calibration_lowers_the_log_loss_and_changes_no_label(method):
    timid = dataclasses.replace(RECIPE, weight_decay=0.3)
    raw, calibrated = (
        train_model(Linear(), timid, KEY, FIT, VALIDATION, calibration=c) for c in (None, method)
    )
    x, y = table(2000, seed=2)
    np.testing.assert_array_equal(calibrated.predict(x), raw.predict(x))
    assert calibrated.threshold != raw.threshold == calibrated.history.threshold
    assert log_loss(y, calibrated.predict_proba(x)) < log_loss(y, raw.predict_proba(x))


def test_separated_rows_have_no_temperature_and_yet_a_calibrator():
    separated = np.array([[-9.0, 9, 0], [9, -9, 0]]), np.array([0, 1])
    trained = train_model(Linear(), RECIPE, KEY, FIT, separated, calibration="platt")
    assert trained.calibrator.slope > 0 and np.isnan(trained.history.temperature)
    assert trained.predict(separated[0]).tolist() == [0, 1]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"oversample": True}),
        ({"class_weight": "balanced"}, {"calibration": "temperature"}),
        ({"loss": "focal"}, {}),
    ],
)
def test_shifted_probabilities_come_back_to_the_true_ones_with_the_same_labels(n_classes, settings, options):
    (x, y, true), short = rare_classes(9000, n_classes), {"max_epochs": 15}
    parts = (x[:3000], y[:3000]), (x[3000:6000], y[3000:6000])
    model = Linear(1 if n_classes == 2 else n_classes)
    trained = train_model(model, settings | short, KEY, *parts, **options)
    raw = dataclasses.replace(trained, calibrator=None, threshold=trained.history.threshold)
    errors = [np.abs(each.predict_proba(x[6000:]) - true[6000:]).mean() for each in (trained, raw)]
    assert errors[0] < errors[1] / 3
    np.testing.assert_allclose(trained.predict_proba(x[6000:]).mean(axis=0), true.mean(axis=0), atol=0.01)
    np.testing.assert_array_equal(trained.predict(x), raw.predict(x))


def test_a_row_of_weight_three_counts_as_three_rows():
    recipe = Recipe(batch_size=1000, max_epochs=40, weight_decay=0.01)
    weighted, repeated = [], []
    for x, y in (FIT, VALIDATION):
        weights = 1 + 2 * y * (x[:, 2] > 0)
        weighted.append((x, y, weights))
        repeated.append((np.repeat(x, weights, axis=0), np.repeat(y, weights)))
    first, second = (train_model(Linear(), recipe, KEY, *parts) for parts in (weighted, repeated))
    assert_same_trees(first.params, second.params, atol=1e-5)
    assert first.threshold == pytest.approx(second.threshold, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_a_target_changes_no_fit(unit):
    fits = [
        train_model(
            Linear(),
            {"metric": "mae"},
            KEY,
            *((x, k * (x[:, 0] + y + 0.5)) for x, y in (FIT, VALIDATION)),
        )
        for k in (1, unit)
    ]
    np.testing.assert_allclose(fits[1].predict(FIT[0]) / unit, fits[0].predict(FIT[0]), atol=1e-4)


def test_a_diverged_model_reports_it_and_refuses_to_predict():
    trained = train_model(Linear(), dataclasses.replace(RECIPE, lr=3e38), KEY, FIT, VALIDATION)
    assert trained.history.diverged and np.isnan(trained.history.best_score)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        trained.predict(FIT[0])


def test_a_scaled_target_is_predicted_in_its_own_units():
    data = FIT[0], 1e6 + 1e3 * FIT[0][:, 0]
    trained = train_model(Linear(), RECIPE.for_task("regression"), KEY, data, data, scale_target=True)
    np.testing.assert_allclose(trained.predict(FIT[0]), data[1], atol=30, rtol=0)
    with pytest.raises(InputError, match="no class probabilities"):
        trained.predict_proba(FIT[0])
    with pytest.raises(InputError, match="takes 3 features, but the rows have 2"):
        trained.predict(FIT[0][:, :2])
    with pytest.raises(InputError, match="nan in row 1"):
        trained.predict([[0, 0, 0], [0, np.nan, 0]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fit_data": (FIT[0] * 1e300, FIT[1])}, "not a finite float32"),
        ({"fit_data": (FIT[0], FIT[1] + 1)}, "not a class code"),
        ({"fit_data": (*FIT, -FIT[1])}, "at least 0"),
        ({"recipe": {"focal_gamma": 1}}, "focal_gamma has no effect"),
        ({"recipe": {"class_weight": "balanced"}, "oversample": True}, "only one of"),
        ({"validation_data": (FIT[0], 0 * FIT[1])}, "only one class"),
        ({"validation_data": (FIT[0], FIT[1][:5])}, "200 validation rows"),
        ({"model": Linear(3), "calibration": "platt"}, "two classes"),
        ({"calibration": "isotonic"}, "Unknown calibration"),
        ({"preprocess": "standard"}, "scikit-learn transformers"),
        ({"model": "serial"}, "Linen module"),
    ],
)
def test_bad_input_is_refused_before_training(changes, message):
    arguments = {
        "model": Linear(),
        "recipe": RECIPE,
        "key": KEY,
        "fit_data": FIT,
        "validation_data": VALIDATION,
    }
    with pytest.raises(InputError, match=message):
        train_model(**arguments | changes)
