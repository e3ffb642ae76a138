import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.spatial import distance
from sklearn import metrics

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.scores import LOWER_IS_BETTER
from tests.evaluation import samples


def notes(scores):
    return " ".join(scores.notes)


def label_scores(y, predicted):
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "mcc": metrics.matthews_corrcoef(y, predicted),
        "cohen_kappa": metrics.cohen_kappa_score(y, predicted),
    }
    for average in ("macro", "weighted"):
        values = metrics.precision_recall_fscore_support(y, predicted, average=average)[:3]
        expected |= {f"{n}_{average}": v for n, v in zip(("precision", "recall", "f1"), values, strict=True)}
    return expected


def test_binary_classification_equals_scikit_learn_for_text_labels_and_either_shape():
    y, p = samples.binary(0)
    expected = label_scores(y, p > 0.5) | {
        "roc_auc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "log_loss": metrics.log_loss(y, p),
        "brier": metrics.brier_score_loss(y, p),
    }
    text = np.where(y, "fraud", "ok"), np.where(p > 0.5, "fraud", "ok")
    for scores in (p, np.column_stack([1 - p, p])):
        assert dict(ev.classification(*text, scores, ["ok", "fraud"])) == approx(expected)
    assert "pass labels=['ok', 'fraud']" in notes(ev.classification(*text, p))


def test_multiclass_classification_equals_scikit_learn_in_any_row_and_column_order():
    y, p = samples.multiclass(0)
    predicted = p.argmax(axis=1)
    expected = label_scores(y, predicted) | {
        "roc_auc_ovr": metrics.roc_auc_score(y, p, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(y, p),
        "log_loss": metrics.log_loss(y, p),
        "brier": metrics.brier_score_loss(y, p),
    }
    scores = ev.classification(y, predicted, p)
    assert dict(scores) == approx(expected)
    assert dict(ev.classification(y[::-1], predicted[::-1], p[::-1, ::-1], [3, 2, 1, 0])) == approx(expected)
    assert (scores.primary, scores.notes) == ("accuracy", ())
    assert np.array_equal(scores.extras["confusion_matrix"], metrics.confusion_matrix(y, predicted))
    per_class = pd.DataFrame(scores.extras["per_class"]).set_index("label").to_numpy().T
    assert per_class == approx(np.array(metrics.precision_recall_fscore_support(y, predicted)))


def test_logits_are_ranked_but_not_read_as_probabilities():
    y, p = samples.binary(0)
    offset = np.random.default_rng(0).normal(size=(len(y), 1))
    for logits in (np.log(p / (1 - p)), np.log(np.column_stack([1 - p, p])) + offset):
        scores = ev.classification(y, p > 0.5, logits)
        assert scores["roc_auc"] == approx(metrics.roc_auc_score(y, p))
        assert "log_loss" not in scores and "brier" not in scores
        assert "does not hold probabilities" in notes(scores)


@pytest.mark.parametrize(
    "majority, primary, expected",
    [
        (64, "accuracy", []),
        (65, "balanced_accuracy", ["skewed"]),
        (80, "balanced_accuracy", ["skewed", "looks too good"]),
        (90, "balanced_accuracy", ["skewed", "looks too good"]),
        (91, "balanced_accuracy", ["skewed", "under 10 rows", "looks too good"]),
        (100, "balanced_accuracy", ["does not beat", "one class"]),
    ],
)
def test_primary_score_and_notes_follow_the_majority(majority, primary, expected):
    y = np.arange(100) >= majority
    scores = ev.classification(y, y, y * 1.0)
    assert scores.primary == primary
    assert all(words in note for words, note in zip(expected, scores.notes, strict=True))


@pytest.mark.parametrize(
    "y_pred, abstain",
    [
        ([0, 0, 1, None, math.nan, 1], None),
        (np.array([0, 0, 1, np.nan, np.nan, 1]), math.nan),
        (pd.array([0, 0, 1, None, None, 1], dtype="Int64"), None),
        ([0, 0, 1, -1, None, 1], -1),
        ([0, 0, 1, "skip", "skip", 1], "skip"),
        ([0, 0, 1, 1, 0, 1], [False, False, False, True, True, False]),
    ],
)
def test_selective_scores_for_each_way_to_abstain(y_pred, abstain):
    assert dict(ev.selective([0, 0, 0, 1, 1, 1], y_pred, abstain)) == approx(
        {
            "coverage": 4 / 6,
            "selective_accuracy": 3 / 4,
            "selective_risk": 1 / 4,
            "selective_balanced_accuracy": (2 / 3 + 1) / 2,
            "accuracy": 3 / 6,
            "full_coverage_equivalent": 3 / 4 * 4 / 6,
            "n_answered": 4,
            "n_declined": 2,
        }
    )


def test_selective_notes():
    y = ["a", "a", "b"]
    assert ev.selective(y, y).notes == ()
    assert "66.7%" in notes(ev.selective(y, ["a", math.nan, "b"]))
    assert "Coverage is low" in notes(low := ev.selective(y, ["a", None, None]))
    assert "leaves out 'b'" in notes(low)
    silent = ev.selective(y, [None] * 3)
    assert silent.score == 0 and math.isnan(silent["selective_accuracy"]) and "zero" in notes(silent)


def test_risk_coverage_with_ties_is_the_mean_over_all_orders_and_one_value():
    wrong, confidence = np.array([0, 1, 0, 1, 0]), np.array([0.9, 0.5, 0.5, 0.5, 0.1])
    areas, ours = [], set()
    for order in map(list, itertools.permutations(range(5))):
        ranked = wrong[order][np.argsort(-confidence[order], kind="stable")]
        areas.append(np.mean(np.cumsum(ranked) / np.arange(1, 6)))
        curve = ev.risk_coverage([0] * 5, wrong[order], confidence[order])
        ours.add((*curve.coverage, *curve.risk, *curve.threshold, curve.aurc))
    (only,) = ours
    assert only == approx((0.2, 0.8, 1, 0, 0.5, 0.4, 0.9, 0.5, 0.1, np.mean(areas)))
    assert ev.risk_coverage([0] * 5, wrong, np.log(confidence), n_points=1).aurc == only[-1]


def test_regression_equals_scikit_learn():
    y, predicted = samples.folds(0, 50)
    assert dict(ev.regression(y, predicted)) == approx(
        {
            "r2": metrics.r2_score(y, predicted),
            "mse": metrics.mean_squared_error(y, predicted),
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "mae": metrics.mean_absolute_error(y, predicted),
            "median_absolute_error": metrics.median_absolute_error(y, predicted),
            "max_error": metrics.max_error(y, predicted),
            "explained_variance": metrics.explained_variance_score(y, predicted),
            "mape": metrics.mean_absolute_percentage_error(y, predicted),
        }
    )


@pytest.mark.parametrize("y", [[0.1] * 3, [0.1 + 0.2, 0.3, 0.3], [0] * 3, [1e20 / 3] * 3])
def test_r2_of_a_constant_target_is_nan_with_a_note(y):
    for predicted in (y, [0.1, 0.2, 0.3]):
        scores = ev.regression(y, predicted)
        assert math.isnan(scores["r2"]) and math.isnan(scores["explained_variance"])
        assert "constant" in notes(scores)


def test_regression_notes_and_tiny_targets():
    scores = ev.regression([0, 1, 2], [1, 1, 1])
    assert "mape" not in scores and "mape is left out" in notes(scores) and "no better" in notes(scores)
    assert ev.regression([1e-20, 2e-20, 3e-20], [1e-20, 2e-20, 4e-20]).score == approx(0.5)


def test_clustering_equals_scikit_learn_wherever_the_points_lie():
    y, p = samples.multiclass(0)
    found = p.argmax(axis=1)
    expected = {
        "n_clusters": 4,
        "silhouette": metrics.silhouette_score(p, found),
        "davies_bouldin": metrics.davies_bouldin_score(p, found),
        "adjusted_rand": metrics.adjusted_rand_score(y, found),
        "normalized_mutual_info": metrics.normalized_mutual_info_score(y, found),
        "purity": pd.crosstab(y, found).max().sum() / len(y),
    }
    for points in (p, p + 1e8, p * 1e-12):
        assert dict(ev.clustering(points, np.array(list("dcba"))[found], y)) == approx(expected)
    assert ev.clustering(p, found).primary == "silhouette"


def test_clustering_notes():
    x, y = np.arange(40.0), np.arange(40) // 20
    assert "one cluster" in notes(one := ev.clustering(x, [0] * 40)) and math.isnan(one.score)
    assert "its own cluster" in notes(ev.clustering(x, range(40)))
    assert "hardly separated" in notes(mixed := ev.clustering(x, x % 2, y)) and "by chance" in notes(mixed)
    assert ev.clustering([-2, 2, -1, 1], [0, 0, 1, 1])["davies_bouldin"] == math.inf


def test_a_sampled_silhouette_is_close_says_so_and_keeps_a_tiny_cluster(monkeypatch):
    monkeypatch.setattr("hqnn_jax.evaluation.tasks._MAX_SILHOUETTE_ROWS", 100)
    x, found = np.append(np.linspace(0, 1, 999), 5)[:, None], np.arange(1000) // 999
    scores = ev.clustering(x, found)
    assert scores.score == approx(metrics.silhouette_score(x, found), abs=0.02)
    assert "sample of 100 of the 1,000 rows" in notes(scores)


def test_generative_equals_scipy_for_every_spelling():
    p_counts, q_counts = np.random.default_rng(0).integers(1, 100, (2, 8))
    p, q = p_counts / p_counts.sum(), q_counts / q_counts.sum()
    expected = {
        "total_variation": distance.cityblock(p, q) / 2,
        "hellinger": math.sqrt(1 - np.sqrt(p * q).sum()),
        "js_divergence": distance.jensenshannon(p, q) ** 2,
        "js_distance": distance.jensenshannon(p, q),
        "kl_model_target": stats.entropy(p, q),
        "kl_target_model": stats.entropy(q, p),
        "support_coverage": 1,
    }

    def spellings(counts):
        named = {f"{index:03b}": counts[index] for index in np.argsort(counts)}
        return counts, counts / counts.sum(), named, pd.Series(named)

    for pair in itertools.product(spellings(p_counts), spellings(q_counts)):
        assert dict(ev.generative(*pair)) == approx(expected)


def test_generative_with_missed_outcomes():
    scores = ev.generative({"0 0": 5}, {"00": 1, "01": 1, "11": 2})
    assert (scores.score, scores["kl_target_model"]) == (0.75, math.inf)
    assert scores["support_coverage"] == approx(1 / 3)
    assert "misses 2 of the target's 3" in notes(scores) and "misplaced" in notes(scores)
    assert ev.generative([1, 0], [0, 1])["js_divergence"] == approx(math.log(2))


def test_every_score_knows_its_direction():
    y, p = samples.binary(0)
    noisy = np.roll(p, 1)
    for task, good, bad in [
        ("binary", (y, p > 0.5, p), (y, noisy > 0.5, noisy)),
        ("regression", (p, p + 0.01), (p, noisy)),
        ("generative", (p + 0.01, p), (noisy * y, p)),
    ]:
        good, bad = ev.scores_for(task, *good), ev.scores_for(task, *bad)
        assert {name for name in good if good[name] < bad[name]} == LOWER_IS_BETTER & set(good)


def test_scores_is_a_read_only_mapping_that_suggests_names():
    scores = ev.regression([1, 2, 3], [1, 2, 4])
    assert list(scores.values()) == [scores.values[name] for name in scores]
    assert pickle.loads(pickle.dumps(scores)) == scores
    assert scores.get("rsme", 7) == 7
    for look_up in (scores.__getitem__, scores.get):
        with pytest.raises(KeyError, match="did you mean 'rmse'"):
            look_up("RMSE")
    for mapping in (scores, scores.values, scores.extras):
        with pytest.raises(TypeError):
            mapping["r2"] = 1
    with pytest.raises(AttributeError):
        scores.primary = "mse"


def test_scores_display_as_a_table_with_labels_as_text():
    page = ev.classification(["<i>", "<i>", "b"], ["<i>"] * 3)._repr_html_()
    assert "<td>accuracy</td><td>0.6667</td>" in page
    assert "&lt;i&gt;" in page and "<i>" not in page
