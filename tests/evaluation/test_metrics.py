import math
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from hqnn_jax import evaluation as ev
from tests.evaluation import samples


@pytest.mark.parametrize("seed", range(8))
def test_binary_metrics_equal_scikit_learn(seed):
    y, p = samples.binary(seed, decimals=1 if seed % 2 else None)
    flagged = (p >= 0.4).astype(int)
    assert ev.matthews_corrcoef(y, flagged) == approx(metrics.matthews_corrcoef(y, flagged))
    assert ev.f1_score(y, flagged) == approx(metrics.f1_score(y, flagged))
    assert ev.balanced_accuracy(y, flagged) == approx(metrics.balanced_accuracy_score(y, flagged))
    assert ev.pr_auc(y, p) == approx(metrics.average_precision_score(y, p))
    assert ev.roc_auc(y, p) == approx(metrics.roc_auc_score(y, p))


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("seed", range(4))
def test_multiclass_metrics_equal_scikit_learn_with_a_class_absent_from_either_side(seed):
    y, p = samples.multiclass(seed)
    names = np.array(list("abcde"))
    y, predicted = names[y], names[np.where(p.argmax(axis=1) == 3, 4, p.argmax(axis=1))]
    ours = {name: metric(y, predicted) for name, metric in ev.MULTICLASS_METRICS.items()}
    assert ours == approx(
        {
            "mcc": metrics.matthews_corrcoef(y, predicted),
            "f1": metrics.f1_score(y, predicted, average="macro"),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        }
    )
    for labels in (None, list("fedcba")):
        matrix, order = ev.confusion_matrix(y, predicted, labels)
        assert order == (labels or list("abcde"))
        assert np.array_equal(matrix, metrics.confusion_matrix(y, predicted, labels=labels))


@pytest.mark.parametrize("metric", [ev.pr_auc, ev.roc_auc])
@pytest.mark.parametrize("seed", range(3))
def test_ranking_metrics_ignore_row_order_and_monotone_changes(metric, seed):
    y, p = samples.binary(seed, decimals=1)
    order = np.random.default_rng(seed).permutation(len(y))
    with np.errstate(divide="ignore"):
        logits = np.log(p) - np.log1p(-p)
    assert metric(y, p) == metric(y[order], p[order]) == metric(y, logits) == metric(y, 1e6 * p**3 - 7)


@pytest.mark.parametrize("metric", [*ev.METRICS.values(), *ev.MULTICLASS_METRICS.values()])
def test_label_metrics_ignore_row_order(metric):
    y, p = samples.binary(0)
    assert metric(y, p > 0.5) == metric(y[::-1], p[::-1] > 0.5)


def test_degenerate_cases():
    assert ev.matthews_corrcoef([0, 1, 1], [1, 1, 1]) == ev.matthews_corrcoef([0, 0, 0], [0, 1, 0]) == 0
    assert ev.multiclass_matthews_corrcoef([0, 1, 2], [1, 1, 1]) == 0
    assert ev.f1_score([0, 0], [0, 0]) == 0
    assert ev.balanced_accuracy([1, 1], [1, 1]) == ev.balanced_accuracy([0, 0], [0, 0]) == 0
    assert ev.pr_auc([0, 0], [0.1, 0.9]) == 0
    assert ev.pr_auc([1, 0, 0, 0], [0.5] * 4) == 0.25
    assert math.isnan(ev.roc_auc([1, 1], [0.1, 0.9]))
    assert ev.average_precision is ev.pr_auc


@pytest.mark.parametrize("metric", [ev.matthews_corrcoef, ev.multiclass_matthews_corrcoef])
def test_mcc_does_not_overflow_on_many_rows(metric):
    tn, fp, fn, tp = counts = 150_000, 50_000, 40_000, 160_000
    y, predicted = np.repeat(np.int8([0, 0, 1, 1]), counts), np.repeat(np.int8([0, 1, 0, 1]), counts)
    squared = Fraction((tp * tn - fp * fn) ** 2, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    assert metric(y, predicted) == approx(math.sqrt(squared), rel=1e-12)


@pytest.mark.parametrize("negative, positive", [(1, 2), (-1, 1)])
def test_other_labels_are_refused_by_pr_auc_and_right_in_classification(negative, positive):
    y, p = np.where([0, 1, 1, 0, 1], positive, negative), [0.1, 0.4, 0.35, 0.8, 0.9]
    with pytest.raises(ValueError, match="only the labels 0 and 1"):
        ev.pr_auc(y, p)
    assert ev.classification(y, y, p)["average_precision"] == approx(29 / 36)


def test_parameter_efficiency_counts_every_leaf():
    params = {"params": {"a": np.ones((3, 2)), "b": [np.ones(3), np.float32(1)]}}
    assert ev.parameter_efficiency(params, 0.5) == ev.parameter_efficiency(np.int64(10), 0.5) == 50


@pytest.mark.parametrize("count", [0, -3, 0.6, math.nan, True, {}, (120, 101), "120"])
def test_parameter_efficiency_refuses_what_is_not_a_count(count):
    with pytest.raises(ValueError, match="count"):
        ev.parameter_efficiency(count, 0.5)
