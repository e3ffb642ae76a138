"""Plots of a circuit: its gates on a device, and how short its formula is."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from hqnn_jax.experiments.analysis.choices import routings
from hqnn_jax.explanation import Explanation
from hqnn_jax.explanation.result import ENOUGH
from hqnn_jax.reporting.plots import canvas as drawing
from hqnn_jax.reporting.plots.canvas import FAINT, GREY, add_legend, canvas, look, name_axes, name_rows
from hqnn_jax.reporting.selection import NothingToPlotError, Source, as_result

_MOST_LINKS = 20


def plot_routing(source: Source | Explanation) -> Figure:
    """The two-qubit gates on each link of a named device. Of several circuits it shows the longest."""
    if isinstance(source, Explanation):
        found = [source.routing] if source.routing else []
    else:
        record = as_result(source).record
        found = [each for name in record.conditions for each in routings(record, name)]
    if not (found := [each for each in found if each["links"]]):
        raise NothingToPlotError("No circuit ran two-qubit gates on a named device; see Backend.from_qiskit.")
    routing: Mapping[str, Any] = max(found, key=lambda each: each["n_two_qubit_gates"])
    links = sorted(routing["links"], key=lambda link: -link["count"] * link["error"])[:_MOST_LINKS]
    total, added = routing["n_two_qubit_gates"], routing["n_added"]
    figure, [axes] = canvas(f"{routing['device']}: {total} two-qubit gates, {added} of them from routing")
    bars = axes.barh(range(len(links)), [link["count"] for link in links], color=look(0).colour, height=0.6)
    errors = [drawing.label(f"error {link['error']:.2%}") for link in links]
    axes.bar_label(bars, errors, padding=3, fontsize=drawing.FONT_SIZE)
    axes.margins(x=0.25)
    axes.locator_params(axis="x", integer=True)
    name_rows(axes, ["qubit {} to {}".format(*link["qubits"]) for link in links])
    name_axes(axes, x="gates")
    return figure


def plot_agreement(explanation: Explanation) -> Figure:
    """How well the largest terms of a formula agree with the model, against their number."""
    curve, entries = explanation.curve, []
    figure, [axes] = canvas(f"The model and its formula ({explanation.method})", height=3.1)
    series = {"agreement": "all rows", "least_class_agreement": "the class that agrees least"}
    for index, (key, name) in enumerate(each for each in series.items() if curve[0][each[0]] is not None):
        points, style = [(point["n_terms"], point[key]) for point in curve], look(index)
        marker = style.marker if len(curve) <= 30 else None
        [line] = axes.plot(
            *zip(*points, strict=True), color=style.colour, ls=style.dashes, marker=marker, ms=4
        )
        entries.append((line, name))
    entries.append((axes.axhline(ENOUGH, color=GREY, linewidth=1, linestyle=":"), f"{ENOUGH:.0%}"))
    axes.set_xscale("log")
    drawing.plain_log_ticks(axes.xaxis)
    axes.grid(color=FAINT)
    name_axes(axes, "terms kept", f"share of {explanation.agreement_of}")
    add_legend(figure, entries)
    return figure
