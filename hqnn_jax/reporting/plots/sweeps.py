"""Scores along a swept setting: noise, shots or qubits."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hqnn_jax.errors import check_choice
from hqnn_jax.experiments.analysis.summaries import mean, spread
from hqnn_jax.reporting.plots.canvas import FAINT, MOST_CURVES, Look, add_legend, canvas, look, name_axes
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result, select

_KINDS = {"noise": ("noise_levels", "noise strength"), "shots": ("shot_counts", "shots per row")}


def plot_noise_sweep(
    source: Source,
    *,
    kind: str = "noise",
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    metric: str | None = None,
) -> Figure:
    """The mean score ± its deviation over folds at each level of "noise" or "shots", mildest first.

    A condition that was not swept, such as the control, is a level line.
    """
    check_choice("kind", kind, _KINDS)
    chosen, (option, axis_label) = select(source, dataset, conditions, metric, most=MOST_CURVES), _KINDS[kind]
    record = chosen.result.record
    sweeps = {
        name: {level: stored for stored, of, level in record.sweep_levels(name) if of == kind}
        for name in chosen.conditions
    }
    levels = sorted({level for sweep in sweeps.values() for level in sweep}, reverse=kind == "shots")
    if not levels:
        raise NothingToPlotError(f"This record has no sweep of {kind}; pass {option} to run_benchmark.")
    figure, [axes] = canvas(f"{chosen.dataset}: the trained model with {kind}", height=3.1)
    entries = []
    for index, (name, sweep) in enumerate(sweeps.items()):
        style, unswept = look(index), chosen.folds(name)
        if sweep:
            own = [level for level in levels if level in sweep]
            places = [0, *(1 + levels.index(level) for level in own)]
            folds = [unswept, *(chosen.folds(name, sweep[level]) for level in own)]
            line = _draw_means(axes, places, folds, style)
        else:
            line = axes.axhline(mean(unswept), color=style.colour, linestyle=style.dashes, linewidth=1.2)
        entries.append((line, chosen.name(name)))
    ticks = ["as trained", *(f"{level:,}" if kind == "shots" else f"{level:g}" for level in levels)]
    axes.set_xticks(range(len(ticks)), ticks, rotation=90 if len(ticks) > 7 else 0)
    axes.set_xlim(-0.4, len(ticks) - 0.6)
    axes.grid(axis="y", color=FAINT)
    name_axes(axes, axis_label, chosen.axis_label)
    add_legend(figure, entries)
    return figure


def plot_qubit_sweep(source: Source, *, metric: str | None = None) -> Figure:
    """The mean score ± its deviation over folds at each qubit count, of a reducer study or a search.

    A hollow marker is exploratory. Of a search it shows the lines of the six best configurations.
    """
    result = as_result(source)
    series = result.qubit_series()
    counts = sorted({row["n_qubits"] for rows in series.values() for row in rows})
    if len(counts) < 2:
        raise NothingToPlotError(
            "This result has no scores at several qubit counts; pass sweep_qubits to reducer_study, "
            "or n_qubits=[...] to search."
        )
    chosen = select(result, metric=metric)
    figure, [axes] = canvas(f"{chosen.dataset}: qubit sweep", height=3.1)
    entries, hollow = [], None
    for index, (name, rows) in enumerate(series.items()):
        rows = sorted(rows, key=lambda row: row["n_qubits"])
        # Side by side, so that the error bars of one count do not hide each other.
        shift = (index - (len(series) - 1) / 2) * 0.012 * (counts[-1] - counts[0])
        places = [row["n_qubits"] + shift for row in rows]
        folds, style = [chosen.folds(row["model"]) for row in rows], look(index)
        n_failed = sum(chosen.n_failed(row["model"]) for row in rows)
        entries.append(
            (_draw_means(axes, places, folds, style), name + f" ({n_failed} failed)" * bool(n_failed))
        )
        for place, scores, row in zip(places, folds, rows, strict=True):
            if row.get("exploratory"):
                [marker] = axes.plot(
                    place, mean(scores), style.marker, color=style.colour, mfc="white", zorder=4
                )
                hollow = hollow or marker
    axes.set_xticks(counts)
    axes.grid(axis="y", color=FAINT)
    name_axes(axes, "qubits", chosen.axis_label)
    add_legend(figure, entries + ([(hollow, "exploratory")] if hollow else []))
    return figure


def _draw_means(axes: Axes, places: Sequence[float], folds: Sequence[Any], style: Look) -> Any:
    means, spreads = [mean(scores) for scores in folds], [spread(scores) for scores in folds]
    axes.errorbar(places, means, spreads, fmt="none", color=style.colour, elinewidth=1, alpha=0.6)
    return axes.plot(places, means, color=style.colour, ls=style.dashes, marker=style.marker, markersize=5)[0]
