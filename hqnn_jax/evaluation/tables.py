"""Small tables as aligned text, and as HTML for notebooks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hqnn_jax import notebook_html
from hqnn_jax.errors import printable


class Table(NamedTuple):
    """A title, a header, rows of cells, and sentences to go below them."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        lines = [self.title]
        if self.rows:
            cells = [[_one_line(value) for value in row] for row in (self.header, *self.rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            pads = [str.ljust if isinstance(value, str) else str.rjust for value in self.rows[0]]
            for row in cells:
                padded = (pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
                lines.append("  ".join(padded).rstrip())
        return "\n".join([*lines, *(f"Note: {printable(note)}" for note in self.notes)])

    def html(self) -> str:
        table = notebook_html.table(self.header, (map(_cell, row) for row in self.rows)) if self.rows else ""
        notes = (notebook_html.paragraph(f"Note: {note}") for note in self.notes)
        return notebook_html.block(notebook_html.heading(self.title), table, *notes)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "n/a"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.2e}"


def _one_line(value: object) -> str:
    return printable(_cell(value)).replace("\n", r"\n")
