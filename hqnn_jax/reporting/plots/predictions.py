"""Plots of the predictions for test rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from hqnn_jax import evaluation as ev
from hqnn_jax.experiments import FitRecord
from hqnn_jax.experiments.analysis.summaries import mean
from hqnn_jax.records.scores import predictions, probabilities
from hqnn_jax.reporting.plots import canvas as drawing
from hqnn_jax.reporting.plots.canvas import FAINT, GREY, INK, add_legend, canvas, label, look, name_axes
from hqnn_jax.reporting.selection import NothingToPlotError, Selection, Source, select

_RECALLS, _TICKS = np.linspace(0, 1, 101), np.linspace(0, 1, 6)
_MOST_CLASSES, _MOST_CLASSES_WITH_COUNTS = 40, 12

Tested = list[tuple[np.ndarray, FitRecord]]


def plot_confusion_matrix(
    source: Source, *, dataset: str | None = None, conditions: Sequence[str] | None = None
) -> Figure:
    """Test rows by true and predicted class, summed over fits. Shades are shares of the true class.

    By default it shows the two leading conditions, or one where there are more than three classes.
    """
    chosen = select(source, dataset, conditions, most=2)
    tested = _tested(chosen, "A confusion matrix", ("binary", "multiclass"))
    task, n_classes = chosen.data.task, len(chosen.data.classes)
    if n_classes > _MOST_CLASSES:
        raise NothingToPlotError(
            f"There are {n_classes} classes, and a plot has room for {_MOST_CLASSES}; "
            "evaluation.confusion_matrix gives the counts."
        )
    n_columns = min(2 if n_classes <= 3 else 1, len(tested))
    names = list(tested)[: n_columns if conditions is None else None]
    n_rows = -(-len(names) // n_columns)
    figure, panels = canvas(
        f"{chosen.dataset}: test rows, summed over fits",
        height=0.3 + n_rows * (2.6 if n_classes <= 3 else 4.2),
        rows=n_rows,
        columns=n_columns,
    )
    for index, (axes, name) in enumerate(zip(panels, names, strict=False)):
        counts = np.zeros((n_classes, n_classes), int)
        for y, fit in tested[name]:
            np.add.at(counts, (y, predictions(task, fit.test_logits, fit.label_rule)), 1)
        _draw_counts(axes, counts, chosen.data.classes, name_rows=index % n_columns == 0)
        axes.set_title(label(chosen.name(name)), fontsize=drawing.FONT_SIZE, color=INK)
    for spare in panels[len(names) :]:
        spare.remove()
    return figure


def plot_precision_recall(
    source: Source, *, dataset: str | None = None, conditions: Sequence[str] | None = None
) -> Figure:
    """Precision at each recall, averaged over fits. By default it shows the leading six conditions."""
    chosen = select(source, dataset, conditions, most=drawing.MOST_CURVES)
    tested = _tested(chosen, "A precision–recall plot", ("binary",))
    figure, [axes] = canvas(
        f"{chosen.dataset}: precision–recall of class {chosen.data.classes[1]}", height=3.1
    )
    entries = []
    for name, fits in tested.items():
        # Each fit's logits have a scale of their own, so curves are averaged and rows are not pooled.
        curves = [_precisions(y, fit.test_logits) for y, fit in fits if y.any()]
        if curves:
            style = look(chosen.conditions.index(name))
            [line] = axes.plot(_RECALLS, np.mean(curves, axis=0), color=style.colour, ls=style.dashes)
            area = mean(Selection(chosen.result, chosen.dataset, [name], "pr_auc").folds(name))
            entries.append((line, f"{chosen.name(name)}: PR-AUC {area:.3f}"))
    rate = np.mean([y.mean() for fits in tested.values() for y, _ in fits])
    entries.append((axes.axhline(rate, color=GREY, linewidth=1, linestyle=":"), f"chance: {rate:.2g}"))
    _unit_square(axes, "recall", "precision")
    add_legend(figure, entries)
    return figure


def plot_reliability(
    source: Source,
    *,
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    n_bins: int = 10,
    strategy: str = "quantile",
) -> Figure:
    """Frequency against predicted probability, in the bins of `evaluation.reliability_curve`.

    The test rows of all fits are pooled. Of several classes it takes each row's most probable one.
    """
    chosen = select(source, dataset, conditions, most=drawing.MOST_CURVES)
    tested = _tested(chosen, "A reliability plot", ("binary", "multiclass"))
    tested = {name: fits for name, fits in tested.items() if all(fit.probabilistic for _, fit in fits)}
    if not tested:
        raise NothingToPlotError(f"None of {list(chosen.conditions)} predicts probabilities.")
    binary = chosen.data.task == "binary"
    figure, [axes] = canvas(f"{chosen.dataset}: reliability", height=3.1)
    entries = []
    for name, fits in tested.items():
        y = np.concatenate([y for y, _ in fits])
        chances = np.concatenate([probabilities(fit.test_logits) for _, fit in fits])
        if not binary:
            y, chances = chances.argmax(axis=1) == y, chances.max(axis=1)
        curve, style = ev.reliability_curve(y, chances, n_bins, strategy), look(chosen.conditions.index(name))
        [line] = axes.plot(*curve[:2], color=style.colour, ls=style.dashes, marker=style.marker, markersize=4)
        entries.append((line, chosen.name(name)))
    [diagonal] = axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":", zorder=1)
    about = f"class {chosen.data.classes[1]}" if binary else "the predicted class"
    _unit_square(axes, f"probability of {about}", "observed frequency")
    add_legend(figure, [*entries, (diagonal, "calibrated")])
    return figure


def _tested(chosen: Selection, plot: str, tasks: tuple[str, ...]) -> dict[str, Tested]:
    """The test labels and the fit, for each fit that did not fail."""
    data = chosen.data
    if data.task not in tasks:
        raise NothingToPlotError(
            f"{plot} needs a {' or '.join(tasks)} task, and that of {chosen.dataset!r} is {data.task}."
        )
    tested = {
        name: [
            (data.y[data.split_of(key).test], fit) for key, fit in chosen.fits(name).items() if not fit.failed
        ]
        for name in chosen.conditions
    }
    if not any(tested.values()):
        raise NothingToPlotError(
            f"Every fit of {list(chosen.conditions)} failed, so there are no predictions."
        )
    return {name: fits for name, fits in tested.items() if fits}


def _precisions(y: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The precision at the highest threshold that reaches each of `_RECALLS`."""
    precision, recall, _ = (values[-2::-1] for values in precision_recall_curve(y, logits))
    return np.asarray(precision[np.searchsorted(recall, np.maximum(_RECALLS - 1e-9, 1e-12))])


def _draw_counts(axes: Axes, counts: np.ndarray, classes: Sequence[object], *, name_rows: bool) -> None:
    n_classes, shares = len(classes), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges, few = np.arange(n_classes + 1) - 0.5, n_classes <= 3
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    size = drawing.FONT_SIZE if n_classes <= 6 else 7
    for row, column in np.ndindex(counts.shape if n_classes <= _MOST_CLASSES_WITH_COUNTS else (0, 0)):
        text = f"{counts[row, column]:,}" + ("\n" + label(f"{shares[row, column]:.1%}")) * few
        colour = "white" if shares[row, column] > 0.6 else INK
        axes.text(column, row, text, ha="center", va="center", size=size, color=colour)
    names = [label(name, width=10 if few else 16, lines=2 if few else 1) for name in classes]
    crowded = not few and n_classes * max(map(len, names)) > 45
    axes.set_xticks(range(n_classes), names, rotation=90 if crowded else 0)
    axes.set_yticks(range(n_classes), names if name_rows else [""] * n_classes)
    axes.tick_params(length=0, labelsize=size)
    axes.spines[:].set_visible(False)
    name_axes(axes, "predicted", "true" if name_rows else "")


def _unit_square(axes: Axes, x: str, y: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=_TICKS, yticks=_TICKS)
    axes.grid(color=FAINT)
    name_axes(axes, x, y)
