"""Each level of a sweep has its own threshold, and the levels share alpha."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import matthews_corrcoef

import hqnn_jax as hq
from hqnn_jax.circuits import Backend
from hqnn_jax.training import best_threshold
from tests.experiments.toys import HYBRID, RECIPE, table

DATA = {"toy": table(signal=3.0)}


def swept(hybrid=HYBRID, **options):
    return hq.run_benchmark(DATA, hybrid, n_splits=4, recipe=RECIPE, noise_position="end", **options)


@pytest.mark.parametrize("oversample", [False, True])
def test_noise_that_only_shrinks_the_logits_changes_no_label(oversample, tmp_path):
    swept(noise_levels=[0.7], oversample=oversample, record_path=tmp_path)
    record = hq.load_record(tmp_path)
    data, with_old_threshold = record.datasets["toy"], []
    for key, fit in record.fits_of("toy", "hybrid").items():
        y, logits = data.y[data.splits[key.split].test], fit.swept_logits["noise=0.7"].astype(float)
        own = matthews_corrcoef(y, expit(logits) >= fit.swept_thresholds["noise=0.7"])
        assert record.fit_score(key, "mcc", "noise=0.7") == pytest.approx(own)
        assert own == pytest.approx(record.fit_score(key, "mcc")) and own > 0.6
        with_old_threshold.append(matthews_corrcoef(y, expit(logits) >= fit.threshold))
    assert min(with_old_threshold) == 0


def test_a_rate_of_false_alarms_is_set_again_at_each_level():
    record = swept(noise_levels=[0.7], metric="recall@0.1").record
    exact, noisy = (
        record.condition_scores("toy", "hybrid", "recall@0.1", swept=s) for s in (None, "noise=0.7")
    )
    np.testing.assert_allclose(noisy, exact)


def test_the_levels_of_one_kind_share_alpha():
    result = swept(noise_levels=[0, 0.1, 0.7])
    exact, (zero, *_) = result.answers["toy"], result.sweeps["toy"]["noise"]["rows"]
    assert (zero["confidence"], zero["n_comparisons"]) == (pytest.approx(1 - 0.05 / 3), 3)
    assert zero["mean_difference"] == pytest.approx(exact["mean_difference"])
    assert zero["p_value"] == pytest.approx(min(3 * exact["p_value"], 1))
    assert np.ptp(zero["interval"]) > np.ptp(exact["interval"])


@pytest.mark.slow
def test_a_device_outside_jax_scores_the_validation_rows_too():
    hybrid = HYBRID.clone(backend=Backend("lightning.qubit"))
    record = hq.run_benchmark(
        {"toy": table(n_rows=40)},
        hybrid,
        n_splits=2,
        recipe={"max_epochs": 1},
        noise_levels=[0.3],
        noise_position="end",
    ).record
    for key, fit in record.fits_of("toy", "hybrid").items():
        noisy, data = fit.swept_validation_logits["noise=0.3"], record.datasets["toy"]
        # Depolarising noise at the end shrinks each readout by 1 − 4p/3.
        np.testing.assert_allclose(np.diff(noisy), 0.6 * np.diff(fit.validation_logits), atol=1e-5)
        y = data.y[data.splits[key.split].validation]
        assert fit.swept_thresholds["noise=0.3"] == best_threshold(
            hq.training.Recipe().for_task("binary"), y, noisy
        )
