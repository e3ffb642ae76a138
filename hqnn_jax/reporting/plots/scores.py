"""Plots of the test scores of folds, by condition or along a sweep of noise, shots or qubits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.summaries import fit_facts, mean, spread
from hqnn_jax.reporting.plots import canvas as drawing
from hqnn_jax.reporting.plots.canvas import (
    FAINT,
    GREY,
    INK,
    MOST_CURVES,
    Look,
    add_legend,
    canvas,
    label,
    look,
    name_axes,
)
from hqnn_jax.reporting.selection import (
    NothingToPlotError,
    Selection,
    Source,
    as_result,
    metric_label,
    select,
)

MOST_BOXES = 20
_MOST_DOTS = 100
_KINDS = {"noise": ("noise_levels", "noise strength"), "shots": ("shot_counts", "shots per row")}


def plot_paired_scores(
    source: Source,
    *,
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    metric: str | None = None,
) -> Figure:
    """Two conditions' scores, joined fold by fold. By default they are the leading two."""
    chosen = select(source, dataset, conditions, metric, most=2)
    if len(chosen.conditions) != 2:
        error = NothingToPlotError if conditions is None else InputError
        raise error(f"A paired plot takes two conditions, and there are {list(chosen.conditions)}.")
    folds = np.array([chosen.folds(name) for name in chosen.conditions])
    pairs = folds.T[~np.isnan(folds).any(axis=0)]
    if not len(pairs):
        raise NothingToPlotError(f"No fold has a {chosen.metric} score for both {list(chosen.conditions)}.")
    lead = chosen.sign * (pairs[:, 0] - pairs[:, 1])
    figure, [axes] = canvas(f"{chosen.dataset}: fold by fold")
    colours = [GREY if gap == 0 else look(int(gap < 0)).colour for gap in lead]
    segments = [[(0, left), (1, right)] for left, right in pairs]
    axes.add_collection(LineCollection(segments, colors=colours, linewidths=1, alpha=0.5))
    for side, scores in enumerate(folds):
        style = look(side)
        axes.plot(np.full(len(scores), side), scores, style.marker, color=style.colour, markersize=4.5)
        axes.plot(side + (0.12 if side else -0.12), mean(scores), "_", color=INK, markersize=18, mew=2)
    wins = zip(chosen.conditions, [np.sum(lead > 0), np.sum(lead < 0)], strict=True)
    axes.set_xticks([0, 1], [f"{label(chosen.name(name))}\nahead on {n} of {len(pairs)}" for name, n in wins])
    axes.set_xlim(-0.35, 1.35)
    axes.grid(axis="y", color=FAINT)
    name_axes(axes, y=chosen.axis_label)
    return figure


def plot_fold_scores(
    source: Source,
    *,
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    metric: str | None = None,
) -> Figure:
    """A box plot of each condition's fold scores. By default it shows the leading twenty."""
    chosen = select(source, dataset, conditions, metric, most=MOST_BOXES)
    scores = [folds[~np.isnan(folds)] for folds in map(chosen.folds, chosen.conditions)]
    if not any(map(len, scores)):
        raise NothingToPlotError(f"No fit has a {chosen.metric} score.")
    figure, [axes] = canvas(f"{chosen.dataset}: scores of {max(map(len, scores))} folds")
    for row, folds in enumerate(scores):
        if not len(folds):
            continue
        colour = look(row).colour if row < drawing.MOST_CURVES else GREY
        least, lower, median, upper, most = np.percentile(folds, [0, 25, 50, 75, 100])
        axes.plot([least, lower, np.nan, upper, most], [row] * 5, color=colour, linewidth=1)
        axes.barh(row, upper - lower, 0.56, lower, facecolor=(colour, 0.18), edgecolor=colour)
        axes.plot([median] * 2, [row - 0.28, row + 0.28], color=INK, linewidth=1.6, solid_capstyle="butt")
        if len(folds) <= _MOST_DOTS:
            heights = row + np.linspace(-0.16, 0.16, len(folds))
            axes.plot(folds, heights, "o", color=colour, markersize=3, alpha=0.8, mew=0)
    axes.use_sticky_edges = False
    drawing.name_rows(axes, [chosen.name(name) for name in chosen.conditions])
    name_axes(axes, x=chosen.axis_label)
    return figure


def plot_efficiency(
    source: Source,
    *,
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    metric: str | None = None,
) -> Figure:
    """Mean score against live parameters, with the frontier of the models that no smaller one matches."""
    chosen = select(source, dataset, conditions, metric)
    points = _sized(chosen)
    if len(points) < 2:
        raise NothingToPlotError(
            "An efficiency plot needs two Linen modules with no failed fit; an estimator has no count of "
            "parameters."
        )
    frontier: dict[str, tuple[int, float]] = {}
    for name in sorted(points, key=lambda name: (points[name][0], -chosen.sign * points[name][1])):
        if all(chosen.sign * points[name][1] > chosen.sign * score for _, score in frontier.values()):
            frontier[name] = points[name][:2]
    figure, [axes] = canvas(f"{chosen.dataset}: {metric_label(chosen.metric)} against size", height=3.1)
    sizes, scores, _ = np.array(list(points.values())).T
    corners = np.array([*frontier.values(), (sizes.max(), list(frontier.values())[-1][1])])
    [steps] = axes.step(*corners.T, where="post", color=GREY, linestyle="--", linewidth=1)
    named = list(points if len(points) <= drawing.MOST_CURVES else frontier)[-drawing.MOST_CURVES :]
    entries = []
    for index, name in enumerate(named):
        size, score, sd = points[name]
        style = look(chosen.conditions.index(name) if len(chosen.conditions) == len(named) else index)
        bar = axes.errorbar(size, score, sd, fmt=style.marker, color=style.colour, elinewidth=1, zorder=3)
        entries.append((bar.lines[0], name))
    others = np.array([name not in named for name in points])
    if others.any():
        entries.append((axes.plot(sizes[others], scores[others], ".", color=GREY)[0], "others"))
    if sizes.max() > 30 * sizes.min():
        axes.set_xscale("log")
        drawing.plain_log_ticks(axes.xaxis)
    else:
        # From zero, so that models of nearly equal size look it.
        axes.set_xlim(0, 1.12 * sizes.max())
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.grid(color=FAINT)
    name_axes(axes, "live parameters", chosen.axis_label)
    add_legend(figure, [*entries, (steps, "frontier")])
    return figure


def _sized(chosen: Selection) -> dict[str, tuple[int, float, float]]:
    """The size, mean and spread of each condition that has them."""
    points = {}
    for name in chosen.conditions:
        facts = fit_facts(chosen.result.record, chosen.dataset, name)
        if facts["n_live_parameters"] and not facts["n_failed"]:
            folds = chosen.folds(name)
            points[name] = facts["n_live_parameters"], mean(folds), spread(folds)
    return {name: point for name, point in points.items() if not np.isnan(point[1])}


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


def plot_curve(source: Source) -> Figure:
    """The scores of a `curve` against parameters or training rows, and below them the hybrid's leads."""
    result = as_result(source)
    if (curve := result.size_curve()) is None:
        raise NothingToPlotError("This needs the result of `curve`.")
    figure, [above, below] = canvas(f"{curve.table}: score by {curve.unit}", height=4.4, rows=2)
    below.sharex(above)

    def with_bars(axes: Axes, rows: list[Any], key: str, style: Any) -> Any:
        x, y = (np.array([row[name] for row in rows], float) for name in ("x", key))
        reach = [(row["interval"][1] - row["interval"][0]) / 2 for row in rows]
        line = {"color": style.colour, "ls": style.dashes, "marker": style.marker}
        return axes.errorbar(x, y, reach, markersize=4, capsize=3, elinewidth=1, **line)

    models, entries = list(dict.fromkeys(point["model"] for point in curve.points)), []
    for index, model in enumerate(models):
        own = sorted((point for point in curve.points if point["model"] == model), key=lambda each: each["x"])
        entries.append((with_bars(above, own, "mean", look(index)), model))
        if leads := [lead for lead in curve.leads if lead["rival"] == model]:
            with_bars(below, leads, "mean_difference", look(index))
    below.axhline(0, color=GREY, linewidth=1)
    entries.append((below.axhline(curve.leads[0]["margin"], color=GREY, linewidth=1, ls=":"), "margin"))
    below.set_xscale("log")
    drawing.plain_log_ticks(below.xaxis)
    below.set_xticks(sorted({point["x"] for point in curve.points if point["model"] == "hybrid"}))
    above.tick_params(labelbottom=False)
    for axes in (above, below):
        axes.grid(color=FAINT)
    name_axes(above, y=select(result, next(iter(result.record.datasets))).axis_label)
    name_axes(below, curve.unit, "the hybrid's lead")
    add_legend(figure, entries)
    return figure
