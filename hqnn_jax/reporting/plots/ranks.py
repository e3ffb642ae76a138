"""The critical-difference diagram (Demšar 2006)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from hqnn_jax import evaluation as ev
from hqnn_jax.experiments.analysis.summaries import mean
from hqnn_jax.reporting.plots.canvas import GREY, INK, add_legend, canvas, look, name_axes, name_rows
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result, metric_label, select


def plot_critical_difference(
    source: Source,
    *,
    conditions: Sequence[str] | None = None,
    metric: str | None = None,
    alpha: float | None = None,
) -> Figure:
    """Average ranks over datasets. A bar joins the conditions that Nemenyi's test cannot tell apart.

    One bar joins them all unless the Friedman test rejects.
    Datasets with a failed fit are left out. `alpha` is by default the experiment's own, or else 0.05.
    """
    result = as_result(source)
    parts = [select(result, dataset, conditions, metric) for dataset in result.record.datasets]
    names = parts[0].conditions
    whole = [part for part in parts if not any(map(part.n_failed, names))]
    means = np.array([[part.sign * mean(part.folds(name)) for name in names] for part in whole])
    means = means.reshape(len(whole), len(names))
    means = means[~np.isnan(means).any(axis=1)]
    if min(means.shape) < 2:
        raise NothingToPlotError(
            "A critical-difference diagram needs at least two conditions on two datasets with no failed fit, "
            f"and there are {len(names)} on {len(means)}. Folds share rows, so they cannot stand in."
        )
    if alpha is None:
        alpha = result.record.settings["analysis"].get("arguments", {}).get("alpha", 0.05)
    friedman = ev.friedman_test(means)
    ranks = friedman.average_ranks
    distance = ev.nemenyi_critical_difference(len(names), len(means), alpha=alpha)
    order = np.argsort(ranks, kind="stable")
    groups = _indistinct(ranks[order], distance if friedman.rejects(alpha) else len(names))

    figure, [axes] = canvas(f"Ranks by {metric_label(parts[0].metric)} over {len(means)} datasets")
    for row, index in enumerate(order):
        style, rank = look(index), ranks[index]
        axes.plot([rank, rank], [row, -0.7 - 0.3 * len(groups)], color=style.colour, linewidth=1)
        axes.plot(rank, row, style.marker, color=style.colour)
    bars = [
        axes.plot(ranks[order[[first, last]]], [-0.7 - 0.3 * level] * 2, color=INK, linewidth=3.5)[0]
        for level, (first, last) in enumerate(groups)
    ]
    top = -1.0 - 0.3 * len(groups)
    [ruler] = axes.plot([1, 1 + distance], [top] * 2, color=GREY, marker="|", linewidth=1.3)
    name_rows(axes, [f"{names[index]} ({ranks[index]:.2f})" for index in order])
    axes.set_ylim(top=top - 0.4)
    figure.set_figheight(figure.get_figheight() - 0.3 * top)
    right = max(len(names), 1 + distance)
    axes.set_xticks(range(1, len(names) + 1, 1 + len(names) // 15))
    axes.set_xlim(0.85, right + 0.15)
    name_axes(axes, x="average rank (1 is best)")
    entries = [(ruler, f"critical difference {distance:.2f} at {alpha:g}")]
    add_legend(figure, entries + [(bar, "not told apart") for bar in bars[:1]])
    return figure


def _indistinct(ranks: np.ndarray, distance: float) -> list[tuple[int, int]]:
    """The first and last place of each longest run of sorted ranks that spans less than `distance`."""
    groups: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = int(np.searchsorted(ranks, rank + distance)) - 1
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    return groups
