"""Small tables as aligned text, and as HTML for notebooks."""

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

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
        def row(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(_cell(c))}</{tag}>" for c in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        table = f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>" if body else ""
        notes = "".join(f"<p>Note: {html.escape(note)}</p>" for note in self.notes)
        # The classes keep MathJax from reading the text between two dollar signs as a formula.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p><b>{html.escape(self.title)}</b></p>{table}{notes}</div>"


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
