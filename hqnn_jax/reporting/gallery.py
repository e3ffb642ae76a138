"""Which plots a report shows, and what it says under each."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from hqnn_jax.experiments import Result
from hqnn_jax.reporting.page import Chart, chart, drawing_for_a_page
from hqnn_jax.reporting.plots.canvas import MOST_CURVES
from hqnn_jax.reporting.plots.differences import plot_differences
from hqnn_jax.reporting.plots.learning import plot_learning_curves
from hqnn_jax.reporting.plots.predictions import (
    plot_confusion_matrix,
    plot_precision_recall,
    plot_reliability,
)
from hqnn_jax.reporting.plots.ranks import plot_critical_difference
from hqnn_jax.reporting.plots.scores import MOST_BOXES, plot_efficiency, plot_fold_scores, plot_paired_scores
from hqnn_jax.reporting.plots.sweeps import plot_noise_sweep, plot_qubit_sweep
from hqnn_jax.reporting.selection import NothingToPlotError

_MOST_DATASETS = 4
_SPREAD = "Means over folds, with one standard deviation."

Captions = dict[Callable[..., Figure], str]

_FOREST: Captions = {
    plot_differences: (
        "The mean lead and its interval; right of zero favours the model on trial. The outcome may rest on "
        "a test that is adjusted for several comparisons, so an interval can miss zero and yet not decide."
    )
}
_OVERALL: Captions = {
    plot_critical_difference: "A bar joins the models that the Friedman and Nemenyi tests cannot tell apart.",
    plot_qubit_sweep: _SPREAD,
}
_PER_DATASET: Captions = {
    plot_paired_scores: "A line joins one fold's scores, in the colour of the one ahead. Bars are means.",
    plot_fold_scores: "The median, quartiles and range. A fold's score is its mean over seeds.",
    plot_noise_sweep: _SPREAD,
    partial(plot_noise_sweep, kind="shots"): _SPREAD,
    plot_efficiency: f"{_SPREAD} No smaller model matches one on the frontier.",
    plot_confusion_matrix: "Each fit labels its own test rows. Shades are shares of the true class.",
    plot_precision_recall: "The mean of the fits' curves.",
    plot_reliability: "Bins hold equal numbers of rows. Oversampling and focal loss shift probabilities.",
    plot_learning_curves: "One line per fit, for up to forty fits. A marker shows the epoch that was kept.",
}


class Gallery(NamedTuple):
    """`by_dataset` is empty for a single dataset, whose charts are among those `overall`."""

    forest: list[Chart]
    overall: list[Chart]
    by_dataset: dict[str, list[Chart]]
    omissions: list[str]


def gallery(result: Result) -> Gallery:
    """Every plot that the result has the data for."""
    datasets = list(result.record.datasets)
    with drawing_for_a_page():
        forest, overall = _charts(_FOREST, result, "forest"), _charts(_OVERALL, result, "overall")
        by_dataset = {
            name: _charts(_PER_DATASET, result, f"dataset{index}", dataset=name)
            for index, name in enumerate(datasets[:_MOST_DATASETS])
        }
    if len(datasets) == 1:
        overall += by_dataset.pop(datasets[0])
    omissions = []
    if len(datasets) > _MOST_DATASETS:
        omissions.append(
            f"Only the first {_MOST_DATASETS} of {len(datasets)} datasets have plots of their own."
        )
    if (n_conditions := len(result.leading_conditions())) > MOST_CURVES:
        boxes = f", and the box plot the leading {MOST_BOXES}" if n_conditions > MOST_BOXES else ""
        omissions.append(f"Curves show the leading {MOST_CURVES} of {n_conditions} models{boxes}.")
    return Gallery(forest, overall, by_dataset, omissions)


def _charts(plots: Captions, result: Result, place: str, **options: str) -> list[Chart]:
    charts = []
    for index, (plot, caption) in enumerate(plots.items()):
        with suppress(NothingToPlotError):
            charts.append(chart(plot(result, **options), caption, f"{place}-{index}"))
    return charts
