"""A table for reading: its cells, and how it looks in a terminal and in a notebook."""

import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import rich.box
import rich.console
import rich.table
from rich.text import Text

from hqnn_jax import notebook_html
from hqnn_jax.errors import InputError, printable


@dataclass(frozen=True)
class Table:
    """Rows for reading. `columns` maps the keys to show to their headings; an export takes every key.

    `name` names the table's files in a report.
    """

    name: str
    title: str
    rows: Sequence[Mapping[str, Any]]
    columns: Mapping[str, str]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+", self.name):
            raise InputError(f"A table's name takes letters, digits and _ only, not {self.name!r}.")

    def cells(self) -> list[list[str]]:
        """The shown columns of each row, as text."""
        return [[self._cell(row.get(key)) for key in self.columns] for row in self.rows]

    def is_text(self, key: str) -> bool:
        """Whether a column holds words, which align left, and not numbers."""
        return any(isinstance(row.get(key), str) for row in self.rows)

    def to_text(self, width: int | None = None) -> str:
        """The title and the rows, folded to fit in `width` columns."""
        return self._grid(width or 200, **self._titled())

    def for_terminal(self, style_of: Callable[[str], str]) -> rich.table.Table:
        """For a Rich console. `style_of` gives the style of a cell, from its text."""
        return self._rich(style_of, **self._titled())

    def _repr_html_(self) -> str:
        sides = [self._side(key) for key in self.columns]
        table = notebook_html.table(list(self.columns.values()), self.cells(), sides)
        return notebook_html.block(notebook_html.heading(self.title), table)

    def _titled(self) -> dict[str, Any]:
        title = {"title": Text(printable(self.title)), "title_justify": "left"}
        return title | {
            "min_width": min(len(self.title), 80),
            "box": rich.box.SIMPLE_HEAD,
            "collapse_padding": True,
        }

    def _grid(self, width: int, **style: Any) -> str:
        text = io.StringIO()
        console = rich.console.Console(file=text, width=width, color_system=None, force_jupyter=False)
        console.print(self._rich(lambda cell: "", **style))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _rich(self, style_of: Callable[[str], str], **style: Any) -> rich.table.Table:
        table = rich.table.Table(pad_edge=False, show_edge=False, **style)
        for key, heading in self.columns.items():
            table.add_column(Text(printable(heading)), justify=self._side(key), overflow="fold")
        for row in self.cells():
            table.add_row(*(Text(printable(cell), style_of(cell)) for cell in row))
        return table

    def _side(self, key: str) -> Any:
        return "left" if self.is_text(key) else "right"

    def _cell(self, value: Any) -> str:
        """Three decimals, and a dash for what is missing."""
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return "–"
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.1e}" if 0 < abs(value) < 5e-4 else f"{value:.3f}"
        if isinstance(value, Mapping):
            return ", ".join(f"{key}={item}" for key, item in value.items())
        if isinstance(value, list | tuple):
            cells = [self._cell(item) for item in value]
            return "–" if set(cells) == {"–"} else ", ".join(cells)
        return str(value)
