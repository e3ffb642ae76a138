"""The plot behind a verdict."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hqnn_jax.errors import check_choice
from hqnn_jax.experiments import Contrast
from hqnn_jax.reporting.plots.canvas import (
    FAINT,
    FONT_SIZE,
    INK,
    add_legend,
    canvas,
    look,
    name_axes,
    name_rows,
)
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result, metric_label


def plot_differences(source: Source, *, dataset: str | None = None) -> Figure:
    """Each difference that was judged, with its interval and the margin. By default, those of all datasets.

    The thick interval is the one that must lie inside the margin for "equivalent".
    """
    result = as_result(source)
    if dataset is not None:
        check_choice("dataset", dataset, result.record.datasets)
    rows = [row for row in result.contrasts() if dataset in (None, row.dataset)]
    if not any(np.isfinite(row.mean_difference) for row in rows):
        raise NothingToPlotError(
            "This result holds no difference with an interval; run_benchmark, search, fraud_study and "
            "baseline with a model give one."
        )
    first, colour = rows[0], look(0).colour
    figure, [axes] = canvas(f"The lead of {first.model}")
    entries: dict[str, Any] = {}
    for place, row in enumerate(rows):
        [thin] = axes.plot(row.interval, [place] * 2, color=colour, linewidth=1.3, marker="|")
        entries[f"{row.confidence * 100:g}% interval"] = thin
        if (near := row.equivalence_interval) is not None:
            [thick] = axes.plot(near, [place] * 2, color=colour, linewidth=4, solid_capstyle="butt")
            entries[f"{(2 * row.confidence - 1) * 100:g}% interval"] = thick
        axes.plot(row.mean_difference, place, "o", color=INK, markerfacecolor="white", mew=1.3)
        if row.outcome:
            beside = axes.get_yaxis_transform()
            outcome = row.outcome + (f"\n({row.n_failed} failed)" if row.n_failed else "")
            axes.text(1.02, place, outcome, transform=beside, va="center", size=FONT_SIZE, color=INK)
    axes.axvline(0, color=INK, linewidth=0.8, zorder=1)
    name_rows(axes, _names(rows))
    axes.grid(False)
    if margin := first.margin:
        entries[f"margin ±{margin:g}"] = axes.axvspan(-margin, margin, color=FAINT, linewidth=0, zorder=0)
    metric = metric_label(result.metric_for(first.dataset))
    name_axes(axes, x=f"lead in {metric}")
    add_legend(figure, [(artist, name) for name, artist in entries.items()])
    return figure


def _names(rows: list[Contrast]) -> list[str]:
    if len({row.dataset for row in rows}) == 1:
        return [f"over {row.rival}" for row in rows]
    return [f"{row.dataset}: over {row.rival}" for row in rows]
