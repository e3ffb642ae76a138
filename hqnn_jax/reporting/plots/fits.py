"""Plots of single fits: their predictions for test rows, and their learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve

from hqnn_jax import evaluation as ev
from hqnn_jax.experiments import FitRecord
from hqnn_jax.experiments.analysis.summaries import mean
from hqnn_jax.records.scores import predictions, probabilities
from hqnn_jax.reporting.plots import canvas as drawing
from hqnn_jax.reporting.plots.canvas import (
    FAINT,
    GREY,
    INK,
    Look,
    add_legend,
    canvas,
    label,
    look,
    name_axes,
    trace,
)
from hqnn_jax.reporting.selection import NothingToPlotError, Selection, Source, metric_label, select
from hqnn_jax.training import Recipe

_RECALLS, _TICKS = np.linspace(0, 1, 101), np.linspace(0, 1, 6)
_MOST_CLASSES, _MOST_CLASSES_WITH_COUNTS = 40, 12

Tested = list[tuple[np.ndarray, FitRecord]]
_MOST_FITS = 40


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


def plot_learning_curves(
    source: Source, *, dataset: str | None = None, conditions: Sequence[str] | None = None
) -> Figure:
    """Each fit's training loss and validation score by epoch, with a mark on the epoch that was kept.

    A value that is not finite is a gap, and a cross marks where a fit failed. By default it shows the
    leading six conditions that train in epochs. They share forty lines, and failed fits come first.
    """
    chosen = select(source, dataset, conditions)
    trained = {
        name: fits
        for name in chosen.conditions
        if (fits := [fit for fit in chosen.fits(name).values() if len(fit.losses)])
    }
    if not trained:
        raise NothingToPlotError(
            f"None of {list(chosen.conditions)} has a learning curve; only Linen modules train in epochs."
        )
    names = list(trained)[: drawing.MOST_CURVES if conditions is None else None]
    figure, [above, below] = canvas(f"{chosen.dataset}: learning curves", height=3.9, rows=2)
    below.sharex(above)
    entries, shown = [], []
    for index, name in enumerate(names):
        style = look(index)
        fits = sorted(trained[name], key=lambda fit: not fit.failed)[: max(1, _MOST_FITS // len(names))]
        _draw_fits(above, below, fits, style)
        sample = Line2D([], [], color=style.colour, ls=style.dashes, marker=style.marker, markersize=4)
        entries.append((sample, chosen.name(name)))
        shown += fits
    if failures := [len(fit.losses) for fit in shown if fit.failed]:
        top = above.get_xaxis_transform()
        [crosses] = above.plot(failures, [1] * len(failures), "x", color=INK, transform=top, clip_on=False)
        entries.append((crosses, "failed"))
    monitor, *others = {_monitor(chosen, name) for name in names}
    _fit_scale(above, np.concatenate([fit.losses for fit in shown]))
    if monitor == "loss" and not others:
        _fit_scale(below, np.concatenate([fit.validation_scores for fit in shown]))
    last = max(len(fit.losses) for fit in shown)
    below.set_xlim(0.5 - 0.01 * last, 0.5 + 1.01 * last)
    below.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    above.tick_params(labelbottom=False)
    for axes in (above, below):
        axes.grid(color=FAINT)
    name_axes(above, y="training loss")
    name_axes(below, "epoch", f"validation {'score' if others else monitor}")
    add_legend(figure, entries)
    return figure


def _fit_scale(axes: Axes, losses: np.ndarray) -> None:
    """On a linear scale, a loss on its way to infinity would flatten all the others."""
    losses = losses[np.isfinite(losses) & (losses > 0)].astype(float)
    if len(losses) and losses.max() > 100 * np.median(losses):
        axes.set_yscale("log")
        drawing.plain_log_ticks(axes.yaxis)


def _monitor(chosen: Selection, condition: str) -> str:
    """The label of what early stopping watched. A loss must not pass for a score."""
    recipe = chosen.result.record.settings["conditions"][condition]["arguments"]["recipe"]["arguments"]
    monitor, metric = recipe["monitor"], recipe.get("metric")
    if monitor in ("metric", "auto") and isinstance(metric, dict):
        return "loss" if chosen.data.task == "regression" else metric_label(chosen.metric)
    watched = Recipe(monitor=monitor, metric=metric if isinstance(metric, str) else None)
    return "loss" if (name := watched.for_task(chosen.data.task).watched) == "loss" else metric_label(name)


def _draw_fits(above: Axes, below: Axes, fits: list[FitRecord], style: Look) -> None:
    for fit in fits:
        for axes, values in [(above, fit.losses), (below, fit.validation_scores)]:
            marker = "." if np.isfinite(values).sum() == 1 else None
            axes.plot(*trace(values), color=style.colour, ls=style.dashes, marker=marker, lw=0.9, alpha=0.6)
    kept = [(at + 1, fit.validation_scores[at]) for fit in fits if (at := fit.best_epoch) is not None]
    below.plot(*np.reshape(kept, (-1, 2)).T, style.marker, color=style.colour, markersize=3.5, zorder=3)
