from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import hqnn_jax as hq
from hqnn_jax import InputError, reporting
from hqnn_jax.reporting.plots.canvas import trace
from tests.experiments.toys import RECIPE, table
from tests.reporting.samples import (
    chances,
    comparison,
    fold_mcc,
    held_out,
    legend,
    several_datasets,
    with_a_diverged_fit,
)

pytestmark = pytest.mark.slow

MODELS = ("hybrid", "control")


@pytest.fixture
def result():
    return comparison()


@pytest.fixture
def folds(result):
    return np.array([fold_mcc(result.record, "toy", name) for name in MODELS])


def draws(axes, x=None, y=None):
    """Whether some line goes through exactly these coordinates."""

    def same(drawn, wanted):
        drawn = np.asarray(drawn, float)
        return wanted is None or (
            drawn.shape == np.shape(wanted) and np.allclose(drawn, wanted, atol=1e-6, equal_nan=True)
        )

    return any(same(line.get_xdata(), x) and same(line.get_ydata(), y) for line in axes.lines)


def test_paired_scores_join_each_fold(result, folds):
    [axes] = reporting.plot_paired_scores(result).axes
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[:, :, 1], folds.T)
    assert draws(axes, y=[folds[0].mean()]) and draws(axes, y=[folds[1].mean()])
    assert (
        axes.get_xticklabels()[0].get_text() == f"hybrid\nahead on {np.sum(folds[0] > folds[1] + 1e-12)} of 4"
    )


def test_boxes_span_the_quartiles(result, folds):
    [axes] = reporting.plot_fold_scores(result.record).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == list(MODELS)
    for box, scores in zip(axes.patches, folds, strict=True):
        ends = box.get_x(), box.get_x() + box.get_width()
        np.testing.assert_allclose(ends, np.percentile(scores, [25, 75]))
        assert draws(axes, x=scores) and draws(axes, x=[np.median(scores)] * 2)


def test_the_difference_has_the_corrected_interval_and_the_margin(result, folds):
    [axes] = reporting.plot_differences(result).axes
    leads = folds[0] - folds[1]
    error = np.sqrt((1 / 4 + 1 / 3) * leads.var(ddof=1))
    assert error > 0 and draws(axes, x=[leads.mean()])
    for level in (0.95, 0.9):
        assert draws(axes, x=stats.t.interval(level, 3, leads.mean(), error))
    assert (axes.patches[0].get_x(), axes.patches[0].get_width()) == pytest.approx((-0.02, 0.04))
    assert [text.get_text() for text in axes.texts] == [result.verdicts["toy"]["answer"]]


def test_efficiency_sets_the_mean_against_live_parameters(result, folds):
    [axes] = reporting.plot_efficiency(result).axes
    for name, scores in zip(MODELS, folds, strict=True):
        [(_, fit), *_] = held_out(result.record, "toy", name)
        assert draws(axes, [fit.n_live_parameters], [scores.mean()])


def test_the_confusion_matrix_sums_the_fits(result):
    for axes, name in zip(reporting.plot_confusion_matrix(result).axes, MODELS, strict=True):
        counts = sum(
            metrics.confusion_matrix(y, chances(fit.test_logits) >= fit.threshold)
            for y, fit in held_out(result.record, "toy", name)
        )
        assert [int(text.get_text().split()[0]) for text in axes.texts] == counts.ravel().tolist()


def test_precision_is_that_of_the_fewest_rows_that_reach_a_recall(result):
    figure = reporting.plot_precision_recall(result)
    recalls, precisions = figure.axes[0].lines[0].get_data()
    fits = held_out(result.record, "toy", "hybrid")
    for at in (30, 80, 100):
        found = [np.cumsum(y[np.argsort(-fit.test_logits)]) for y, fit in fits]
        taken = [np.argmax(hits / hits[-1] >= recalls[at]) for hits in found]
        wanted = np.mean([hits[n] / (n + 1) for hits, n in zip(found, taken, strict=True)])
        assert precisions[at] == pytest.approx(wanted)
    area = np.mean([metrics.average_precision_score(y, fit.test_logits) for y, fit in fits])
    assert legend(figure)[0] == f"hybrid: PR-AUC {area:.3f}"


def test_reliability_pools_the_test_rows(result):
    fits = held_out(result.record, "toy", "control")
    y, p = np.concatenate([[y, chances(fit.test_logits)] for y, fit in fits], axis=1)
    [axes] = reporting.plot_reliability(result, n_bins=2, strategy="uniform").axes
    halves = [p < 0.5, p >= 0.5]
    assert draws(axes, [p[half].mean() for half in halves], [y[half].mean() for half in halves])


def test_learning_curves_show_every_fit(result):
    above, below = reporting.plot_learning_curves(result).axes
    for fit in result.record.fits.values():
        assert draws(above, 1 + np.arange(fit.epochs), fit.losses) and draws(below, y=fit.validation_scores)
    assert below.get_ylabel() == "validation loss"


def test_the_noise_sweep_starts_from_the_exact_score(result, folds):
    [axes] = reporting.plot_noise_sweep(result).axes
    swept = [fold_mcc(result.record, "toy", "hybrid", f"noise={p}").mean() for p in (0.05, 0.3)]
    assert [label.get_text() for label in axes.get_xticklabels()][1:] == ["0.05", "0.3"]
    assert draws(axes, y=[folds[0].mean(), *swept]) and draws(axes, y=[folds[1].mean()] * 2)


def test_shots_are_drawn_from_many_to_few_in_whatever_order_they_were_stored(result):
    def with_shots(fit):
        return replace(fit, swept_logits={"shots=10": -fit.test_logits, "shots=100": fit.test_logits})

    fits = {key: with_shots(fit) if fit.swept_logits else fit for key, fit in result.record.fits.items()}
    record = replace(result.record, fits=fits)
    means = [fold_mcc(record, "toy", "hybrid", swept).mean() for swept in (None, "shots=100", "shots=10")]
    assert draws(reporting.plot_noise_sweep(record, kind="shots").axes[0], [0, 1, 2], means)


def test_the_qubit_sweep_follows_a_search():
    found = hq.search(*table(), n_qubits=[2, 1], n_layers=[1], metric="mcc", recipe=RECIPE, prune="none")
    [dataset] = found.record.datasets
    names = {row["n_qubits"]: row["configuration"] for row in found.rows}
    [axes] = reporting.plot_qubit_sweep(found).axes
    assert draws(axes, [1, 2], [fold_mcc(found.record, dataset, names[n]).mean() for n in (1, 2)])


def test_ranks_are_averaged_over_datasets():
    record = several_datasets().record
    means = [[fold_mcc(record, data, name).mean() for name in record.conditions] for data in record.datasets]
    ranks = stats.rankdata(-np.array(means), axis=1).mean(axis=0)
    [axes] = reporting.plot_critical_difference(record).axes
    labels = {label.get_text() for label in axes.get_yticklabels()}
    assert labels == {f"{name} ({rank:.2f})" for name, rank in zip(record.conditions, ranks, strict=True)}
    distance = stats.studentized_range.ppf(0.95, 3, np.inf) / np.sqrt(2) * np.sqrt(3 * 4 / (6 * 3))
    assert draws(axes, x=[1, 1 + distance])


@pytest.mark.parametrize("alpha, joined", [(0.1, True), (0.2, False)])
def test_no_ranks_are_told_apart_unless_the_friedman_test_rejects(alpha, joined):
    """One model wins four times: Nemenyi's test has p = 0.046, and the exact test 0.125."""
    datasets = {f"table {seed}": table(seed, signal=2.0) for seed in range(4)}
    conditions = {"logistic": LogisticRegression(), "guess": DummyClassifier()}
    record = hq.run(hq.Experiment(datasets, conditions, splits=hq.Folds(3)))
    figure = reporting.plot_critical_difference(record, alpha=alpha)
    assert ("not told apart" in legend(figure)) == joined


def test_a_loss_that_is_not_finite_is_a_gap_and_its_fit_is_marked(result):
    figure = reporting.plot_learning_curves(with_a_diverged_fit(result, np.array([3, 2, np.nan, 1, np.inf])))
    assert draws(figure.axes[0], [1, 2, 3, 4, 5], [3, 2, np.nan, 1, np.nan])
    assert legend(figure) == ["hybrid (1 of 8 fits failed)", "control", "failed"]


def test_no_difference_of_the_surviving_fits_is_drawn(result):
    with pytest.raises(hq.InputError, match="A failed fit leaves none"):
        reporting.plot_differences(with_a_diverged_fit(result, np.array([np.nan])))


def test_thinning_a_long_series_keeps_its_spikes_and_gaps():
    values = np.ones(10_000)
    values[[1234, 5678, 9000]] = 7, -7, np.nan
    positions, kept = trace(values)
    assert len(kept) < 200 and {1, 1235, 5679, 9001, 10_000} <= set(positions)
    np.testing.assert_array_equal(kept, values[positions - 1])


def one_estimator(estimator, X, y, task):
    dataset = hq.data.as_dataset((X, y), task=task)
    return hq.run(hq.Experiment({"data": dataset}, {"only": estimator}, splits=hq.Folds(3)))


def test_several_classes_have_a_confusion_matrix():
    record = one_estimator(LogisticRegression(), *load_iris(return_X_y=True), "multiclass")
    fits = held_out(record, "data", "only")
    counts = sum(metrics.confusion_matrix(y, fit.test_logits.argmax(axis=1)) for y, fit in fits)
    [axes] = reporting.plot_confusion_matrix(record).axes
    assert [int(text.get_text().split()[0]) for text in axes.texts] == counts.ravel().tolist()


def test_a_regression_has_scores_but_no_plot_of_classes():
    X, _ = table()
    record = one_estimator(Ridge(), X[:, 1:], X[:, 0], "regression")
    [axes] = reporting.plot_fold_scores(record, metric="mae").axes
    errors = [np.abs(y - fit.test_logits).mean() for y, fit in held_out(record, "data", "only")]
    assert draws(axes, x=errors) and "lower is better" in axes.get_xlabel()
    with pytest.raises(InputError, match="is regression"):
        reporting.plot_reliability(record)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        ("plot_noise_sweep", {"kind": "shots"}, "pass shot_counts"),
        ("plot_qubit_sweep", {}, "several qubit counts"),
        ("plot_critical_difference", {}, "two datasets"),
        ("plot_fold_scores", {"conditions": ["hybird"]}, "did you mean 'hybrid'"),
        ("plot_fold_scores", {"dataset": "other"}, "Unknown dataset"),
        ("plot_paired_scores", {"conditions": ["hybrid"]}, "takes two conditions"),
    ],
)
def test_a_plot_says_what_it_lacks(result, plot, options, message):
    with pytest.raises(InputError, match=message):
        getattr(reporting, plot)(result, **options)


def test_one_of_several_datasets_must_be_named():
    with pytest.raises(InputError, match="name one with dataset="):
        reporting.plot_fold_scores(several_datasets())
