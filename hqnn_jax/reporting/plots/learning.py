"""Learning curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hqnn_jax.experiments import FitRecord
from hqnn_jax.reporting.plots import canvas as drawing
from hqnn_jax.reporting.plots.canvas import FAINT, INK, Look, add_legend, canvas, look, name_axes, trace
from hqnn_jax.reporting.selection import NothingToPlotError, Selection, Source, metric_label, select
from hqnn_jax.training import Recipe

_MOST_FITS = 40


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
