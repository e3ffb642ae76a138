"""What all plots share: their size, their colours, and labels that stay text."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from hqnn_jax.reporting.formats import for_latex, one_line

# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>P"
_DASHES = ("-", "--", "-.", ":")

INK, GREY, FAINT = "#222222", "#808080", "#E4E4E4"
FONT_SIZE = 9
MOST_CURVES = 6
_WIDTH = 5.2


class Look(NamedTuple):
    """Series differ in marker and dashes too, so that they can be told apart in grey."""

    colour: str
    marker: str
    dashes: str


class Plot(Figure):
    """A figure that a notebook shows, even though pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def look(index: int) -> Look:
    return Look(*(options[index % len(options)] for options in (_COLOURS, _MARKERS, _DASHES)))


def canvas(title: str, *, height: float = 3.4, rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A titled figure and its axes. All are equally wide, so that a page scales their text alike."""
    figure = Plot(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle(label(title, width=58), fontsize=FONT_SIZE + 1, color=INK)
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(labelsize=FONT_SIZE, color=GREY, labelcolor=INK)
        axes.set_axisbelow(True)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure, panels


def label(text: object, *, width: int = 26, lines: int = 3) -> str:
    """Text that matplotlib draws as it is, folded, and cut in the middle if it would crowd out the plot."""
    plain, room = one_line(str(text)), width * lines
    if len(plain) > room:
        plain = f"{plain[: room // 2 - 1]}…{plain[-(room // 2) :]}"
    folded = textwrap.wrap(plain, width, break_on_hyphens=False)
    if matplotlib.rcParams["text.usetex"]:
        return "\n".join(map(for_latex, folded))
    return "\n".join(folded).replace("$", r"\$")


def name_axes(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(label(x, width=60), fontsize=FONT_SIZE, color=INK)
    axes.set_ylabel(label(y, width=40), fontsize=FONT_SIZE, color=INK)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """One named row per entry from the top down, in a figure that is made tall enough for them."""
    labels = [label(name) for name in names]
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color=FAINT)
    per_row = 0.15 * (2 + max(text.count("\n") for text in labels))
    figure: Any = axes.figure
    figure.set_figheight(max(2.2, 1.3 + per_row * len(names)))


def add_legend(figure: Figure, entries: Sequence[tuple[Any, str]]) -> None:
    """A legend of (artist, name) below the axes, which grows the figure rather than shrink them."""
    labels = [label(name, width=60, lines=2) for _, name in entries]
    n_columns = int(np.clip(68 // (max(map(len, labels)) + 7), 1, len(labels)))
    # Some versions of matplotlib drop an entry whose label begins with an underscore.
    legend = figure.legend(
        [artist for artist, _ in entries],
        ["-"] * len(entries),
        loc="outside lower center",
        ncols=n_columns,
        frameon=False,
        fontsize=FONT_SIZE,
        labelcolor=INK,
    )
    for text, name in zip(legend.get_texts(), labels, strict=True):
        text.set_text(name)
    n_lines = -(-len(labels) // n_columns) + sum(text.count("\n") for text in labels)
    figure.set_figheight(figure.get_figheight() + 0.19 * n_lines)


def plain_log_ticks(axis: Axis) -> None:
    """Numbers in place of the powers of ten that a log scale typesets."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def trace(values: Any, most: int = 150) -> tuple[np.ndarray, np.ndarray]:
    """The positions, from 1, and the values of a series. What is not finite becomes a gap.

    A long series keeps the lowest, the highest and any missing value of each stretch, so no spike is lost.
    """
    values = np.asarray(values, float)
    values = np.where(np.isfinite(values), values, np.nan)
    kept = np.arange(len(values))
    if len(values) > most:
        picks = [0, len(values) - 1]
        for stretch in np.array_split(kept, most // 2):
            missing = np.isnan(values[stretch])
            known = stretch[~missing]
            picks += list(stretch[missing][:1])
            picks += list(known[[values[known].argmin(), values[known].argmax()]]) if len(known) else []
        kept = np.unique(picks)
    return kept + 1, values[kept]
