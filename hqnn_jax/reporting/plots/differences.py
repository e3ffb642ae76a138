"""The forest plot behind the verdicts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hqnn_jax.errors import check_choice
from hqnn_jax.experiments import Contrast
from hqnn_jax.reporting.plots.canvas import (
    FAINT,
    FONT_SIZE,
    INK,
    add_legend,
    canvas,
    label,
    look,
    name_axes,
    name_rows,
)
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result, metric_label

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
            "and baseline with a model give one."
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
