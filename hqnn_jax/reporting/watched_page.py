"""The page of a watched run."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hqnn_jax.reporting.page import chart, drawing_for_a_page, render, shares
from hqnn_jax.reporting.plots.canvas import FAINT, canvas, look, name_axes, trace
from hqnn_jax.watching import Watcher

_MOST_SERIES = 12


def watched_page(run: Watcher) -> str:
    series = list(run.series.items())
    with drawing_for_a_page():
        charts = [
            chart(_plot_series(name, values), _caption(values), f"series{index}")
            for index, (name, values) in enumerate(series[:_MOST_SERIES])
        ]
    return render(
        "watched.html",
        title="A watched run",
        times=shares(dict(run.timings)),
        charts=charts,
        undrawn={name: _caption(values) for name, values in series[_MOST_SERIES:]},
        facts={name: str(value) for name, value in run.facts.items()},
    )


def _plot_series(name: str, values: list[float]) -> Figure:
    figure, [axes] = canvas(name, height=2.6)
    axes.plot(*trace(values, 600), color=look(0).colour, marker="." if len(values) <= 60 else None)
    axes.set_xlim(0.5, len(values) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.grid(color=FAINT)
    name_axes(axes, x="entry")
    return figure


def _caption(values: list[float]) -> str:
    finite = np.asarray(values)[np.isfinite(values)]
    last = f", last {finite[-1]:.4g}" if len(finite) else ""
    n_gaps = len(values) - len(finite)
    return f"{len(values):,} values{last}." + (
        f" Not finite, and left as gaps: {n_gaps:,}." if n_gaps else ""
    )
