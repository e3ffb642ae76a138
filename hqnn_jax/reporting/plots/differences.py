"""Plots of the differences between models: the forest plot, and the critical-difference diagram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import check_choice
from hqnn_jax.experiments import Contrast
from hqnn_jax.experiments.analysis.summaries import mean
from hqnn_jax.reporting.plots.canvas import (
    FAINT,
    FONT_SIZE,
    GREY,
    INK,
    add_legend,
    canvas,
    label,
    look,
    name_axes,
    name_rows,
)
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result, metric_label, select

_MOST_IN_ONE_PANEL, _PANELS_ACROSS = 12, 3
_COLOURS = {
    "better": look(0).colour,
    "worse": look(1).colour,
    "equivalent": look(2).colour,
    "open": "#5d636b",
}
_THIN: dict[str, Any] = {"linewidth": 1.3, "marker": "|"}
_THICK: dict[str, Any] = {"linewidth": 4, "solid_capstyle": "butt"}

# {what the legend says: an artist that shows it}
Entries = dict[str, Any]


def plot_differences(source: Source, *, dataset: str | None = None) -> Figure:
    """Each difference that was judged, with its interval and the margin. By default, those of all datasets.

    The thick interval is the one that must lie inside the margin for "equivalent". With many datasets each
    rival gets a panel, and those that are only context are left out.
    """
    result = as_result(source)
    if dataset is not None:
        check_choice("dataset", dataset, result.record.datasets)
    rows = [row for row in result.contrasts() if dataset in (None, row.dataset)]
    if not any(np.isfinite(row.mean_difference) for row in rows):
        raise NothingToPlotError(
            "This result holds no difference with an interval; decide, run_benchmark, search, fraud_study "
            "and baseline with a model give one. A failed fit leaves none."
        )
    in_panels = len(rows) > _MOST_IN_ONE_PANEL and len({row.dataset for row in rows}) > 1
    axis = f"lead in {metric_label(result.metric_for(rows[0].dataset))}"
    figure, entries = _in_panels(rows, axis) if in_panels else _in_one_panel(rows, axis)
    add_legend(figure, [(artist, name) for name, artist in entries.items()])
    return figure


def _in_one_panel(rows: list[Contrast], axis: str) -> tuple[Figure, Entries]:
    models = {row.model for row in rows}
    figure, [axes] = canvas(f"The lead of {rows[0].model if len(models) == 1 else 'each model'}")
    entries = _draw(axes, dict(enumerate(rows)), axis)
    several = len({row.dataset for row in rows}) > 1
    names = [
        f"{f'{row.dataset}: ' * several}{f'{row.model} ' * (len(models) > 1)}over {row.rival}" for row in rows
    ]
    name_rows(axes, names)
    axes.grid(False)
    return figure, entries


def _in_panels(rows: list[Contrast], axis: str) -> tuple[Figure, Entries]:
    places = {name: place for place, name in enumerate(dict.fromkeys(row.dataset for row in rows))}
    pairs: dict[tuple[str, str], dict[int, Contrast]] = {}
    for row in rows:
        if not row.is_context:
            pairs.setdefault((row.model, row.rival), {})[places[row.dataset]] = row
    across = min(len(pairs), _PANELS_ACROSS)
    down = -(-len(pairs) // across)
    figure, panels = canvas("The lead on each dataset", rows=down, columns=across)
    entries: Entries = {}
    for index, ((model, rival), own) in enumerate(pairs.items()):
        axes = panels[index]
        if index:
            axes.sharex(panels[0])
        entries |= _draw(axes, own, axis)
        name_rows(axes, list(places))
        axes.grid(False)
        axes.tick_params(axis="y", labelleft=index % across == 0)
        axes.set_title(label(f"{model} over {rival}", width=36), fontsize=FONT_SIZE, color=INK)
    for unused in panels[len(pairs) :]:
        unused.remove()
    figure.set_size_inches(
        max(figure.get_figwidth(), 1 + 3 * across), 0.4 + down * (0.9 + 0.23 * len(places))
    )
    return figure, entries


def _draw(axes: Axes, rows: dict[int, Contrast], axis: str) -> Entries:
    entries: Entries = {}
    for place, row in rows.items():
        colour = _COLOURS[row.tone]
        axes.plot(row.interval, [place] * 2, color=colour, **_THIN)
        # The legend explains the shapes, so it takes no outcome's colour.
        entries[f"{row.confidence * 100:.4g}% interval"] = Line2D([], [], color=INK, **_THIN)
        if (near := row.equivalence_interval) is not None:
            axes.plot(near, [place] * 2, color=colour, **_THICK)
            entries[f"{(2 * row.confidence - 1) * 100:.4g}% interval"] = Line2D([], [], color=INK, **_THICK)
        axes.plot(row.mean_difference, place, "o", color=INK, markerfacecolor="white", mew=1.3, markersize=5)
        if row.outcome:
            beside = axes.get_yaxis_transform()
            outcome = row.outcome + (f"\n({row.n_failed} failed)" if row.n_failed else "")
            axes.text(1.02, place, outcome, transform=beside, va="center", size=FONT_SIZE, color=INK)
    axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
    if margin := next(iter(rows.values())).margin:
        entries[f"margin ±{margin:g}"] = axes.axvspan(-margin, margin, color=FAINT, linewidth=0, zorder=0)
    name_axes(axes, x=axis)
    return entries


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
