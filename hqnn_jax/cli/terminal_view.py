"""A result with many outcomes, for a person at a terminal: a coloured grid, and the intervals as bars."""

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import rich.box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hqnn_jax.errors import printable

if TYPE_CHECKING:
    from hqnn_jax.experiments import Contrast
    from hqnn_jax.experiments.analysis.contrasts import OutcomeGrid

_STYLES = {"better": "bold blue", "worse": "bold red", "equivalent": "green"}
_MOST_BARS, _BAR_WIDTH = 24, 33


def print_outcomes(grids: Sequence["OutcomeGrid"], contrasts: Sequence["Contrast"]) -> None:
    console = Console(file=sys.stdout, highlight=False)
    for grid in grids:
        table = _table(grid.title, [grid.corner, *grid.columns])
        for name, cells in grid.rows.items():
            coloured = (Text(each.as_cell(), _style(each)) if each else Text("–") for each in cells)
            table.add_row(Text(printable(name)), *coloured)
        console.print(table, "")
    drawn = [each for each in contrasts if all(map(math.isfinite, each.interval))]
    drawn = drawn if len(drawn) <= _MOST_BARS else [each for each in drawn if not each.is_context]
    if 0 < len(drawn) <= _MOST_BARS:
        console.print(_forest(drawn), "")


def bar(contrast: "Contrast", low: float, high: float) -> str:
    """An interval on an axis from `low` to `high`, with its mean and with zero."""

    def place(value: float) -> int:
        return round((value - low) / (high - low or 1) * (_BAR_WIDTH - 1))

    first, last = map(place, contrast.interval)
    marks = [" "] * first + ["-"] * (last - first + 1) + [" "] * (_BAR_WIDTH - last - 1)
    marks[place(0)] = "+" if first <= place(0) <= last else "|"
    marks[place(contrast.mean_difference)] = "o"
    return "".join(marks)


def _forest(contrasts: Sequence["Contrast"]) -> Table:
    ends = [0, *(value for each in contrasts for value in (*each.interval, each.mean_difference))]
    low, high = min(ends), max(ends)
    axis = f"{low:<+{_BAR_WIDTH // 2}.2g}{high:>+{_BAR_WIDTH - _BAR_WIDTH // 2}.2g}"
    table = _table("Leads and their intervals; | marks zero", ["dataset", "against"])
    table.add_column(Text(axis), no_wrap=True, min_width=_BAR_WIDTH)
    for each in contrasts:
        names = (Text(printable(name)) for name in (each.dataset, each.rival))
        table.add_row(*names, Text(bar(each, low, high), _style(each)))
    return table


def _table(title: str, headings: Sequence[str]) -> Table:
    table = Table(
        title=Text(printable(title)),
        title_justify="left",
        box=rich.box.SIMPLE_HEAD,
        min_width=min(len(title), 80),
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    return table


def _style(contrast: "Contrast") -> str:
    return _STYLES.get(contrast.tone, "")
