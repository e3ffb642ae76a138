"""From a table to scores with pure functions."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, matthews_corrcoef, mean_absolute_error

import hqnn_jax as hq
from hqnn_jax.training import Recipe, fit, predict_logits
from tests.experiments.toys import table
from tests.training.samples import Linear, quickly, rare_classes

KEYS = jax.random.split(jax.random.key(0))


def mapped(folds, model=None, **settings):
    """Fits and test logits of shape (folds, seeds)."""
    model = model or Linear()

    def one(fold, key):
        fitted = fit(model, Recipe(**settings), key, fold.fit, fold.validation)
        return fitted, predict_logits(model, fitted.params, fold.test.x)

    return quickly(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(folds, KEYS)


def test_the_folds_give_the_scores_of_a_run():
    folds = hq.prepare_folds(table(signal=1), hq.Folds(4), seed=3)
    fits, logits = mapped(folds, batch_size=1000)
    # From zero and in one batch, a fit does not depend on its seed.
    condition = hq.Condition(Linear(), recipe={"batch_size": 1000})
    record = hq.run(hq.Experiment({"t": table(signal=1)}, {"m": condition}, splits=hq.Folds(4), seed=3))
    for metric in ("mcc", "brier", "recall@0.1"):
        expected = record.scores(metric)["t"][0].repeat(2, axis=1)
        np.testing.assert_allclose(folds.scores(fits, logits, metric), expected, atol=2e-3)
    assert folds.test_train_ratio == record.datasets["t"].test_train_ratio
    last = folds[3].test
    labels = logits[3, 1, : last.count] >= fits.logit_threshold[3, 1]
    assert folds.scores(fits, logits)[3, 1] == pytest.approx(matthews_corrcoef(last.y[: last.count], labels))


def test_a_regression_is_trained_and_scored_as_one_in_its_own_unit():
    x = table()[0]
    y = 1e4 + 50 * (x[:, 0] + 0.3 * np.random.default_rng(1).normal(size=len(x)))
    folds = hq.prepare_folds((x, y), hq.Folds(3))
    fits, outputs = mapped(folds)
    assert folds.scores(fits, outputs).min() > 0.85
    rows = hq.Folds(3).split(hq.data.as_dataset((x, y)), 0)[1].test
    predicted = folds.target_offset[1] + folds.target_scale[1] * np.float64(outputs[1, 0, : len(rows)])
    assert folds.scores(fits, outputs, "mae")[1, 0] == pytest.approx(mean_absolute_error(y[rows], predicted))


def test_probabilities_after_smote_are_scored_as_calibrated():
    x, y, true = rare_classes(3000)
    folds = hq.prepare_folds((x, y), hq.Folds(2), oversample=True)
    assert (folds.fit.count - folds.fit.n_made + folds.validation.count).tolist() == [1500, 1500]
    scores = folds.scores(*mapped(folds), "brier")
    assert scores.mean() == pytest.approx(brier_score_loss(y, true[:, 1]), abs=0.003)


def test_a_file_whose_folds_see_other_categories_has_one_width(tmp_path):
    x, y = table(n_rows=60)
    kinds = np.array([*"ab" * 29, "c", "d"])
    pd.DataFrame({"a": x[:, 0], "kind": kinds, "label": y}).to_csv(tmp_path / "t.csv", index=False)
    folds = hq.prepare_folds(tmp_path / "t.csv", hq.Folds(3))
    assert folds.fit.x.shape[::2] == folds.test.x.shape[::2] == (3, folds.n_features)
    assert folds.test.count.sum() == 60 and np.isfinite(folds.fit.x).all()


def test_misuse_is_named():
    folds = hq.prepare_folds(table(), hq.Folds(4))
    with pytest.raises(hq.InputError, match="one fold"):
        fit(Linear(), None, KEYS[0], folds.fit, folds.validation)
    fits, logits = mapped(folds, lr=3e38, max_epochs=2)
    assert np.isnan(folds.scores(fits, logits)).all()
    with pytest.raises(hq.InputError, match="so that they come first"):
        folds.scores(*jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (fits, logits)))
