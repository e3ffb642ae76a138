"""One table as CSV, Markdown or LaTeX. A name from a user's file stays text in each."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hqnn_jax.errors import printable
from hqnn_jax.storage import to_json
from hqnn_jax.tables import Table

# A table adds such keys to hold a second, formatted copy of a value.
_DISPLAY_ONLY = "shown_"
_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_MARKDOWN = str.maketrans(
    {char: f"\\{char}" for char in "\\`*_[]|$~"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
)
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # At the start of a row, the line break before it would take these as its own arguments.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"–": "--", "−": "$-$", "×": r"$\times$", "±": r"$\pm$", "χ": r"$\chi$", "²": "$^2$"}
    | {"π": r"$\pi$"}
)


def one_line(text: str) -> str:
    """`text` with its control characters and line breaks spelled out."""
    return printable(text).replace("\n", r"\n")


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from reading a formula.

    >>> for_spreadsheet("=1+1"), for_spreadsheet("1+1")
    ("'=1+1", '1+1')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def for_markdown(text: str) -> str:
    return one_line(text).translate(_MARKDOWN)


def for_latex(text: str) -> str:
    r"""Escapes that need no package.

    >>> print(for_latex("a_b$% --"))
    a\_b\$\% -{}-
    """
    pieces = re.split(r"(?<=-)(?=-)", one_line(text))
    return "{}".join(piece.translate(_LATEX) for piece in pieces)


class Format(NamedTuple):
    label: str
    suffix: str
    write: Callable[[Table], str]


def as_csv(table: Table) -> str:
    """Every key of the rows, at full precision. A list or a mapping is one cell of JSON."""
    keys = [key for key in {key: 0 for row in table.rows for key in row} if not key.startswith(_DISPLAY_ONLY)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, keys))
    writer.writerows([_csv_cell(row.get(key)) for key in keys] for row in table.rows)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    """The shown columns as a pipe table, under the title."""

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    lines = [
        line(map(for_markdown, table.columns.values())),
        line(":--" if table.is_text(key) else "--:" for key in table.columns),
        *(line(map(for_markdown, cells)) for cells in table.cells()),
    ]
    return "\n".join([f"**{for_markdown(table.title.strip())}**", "", *lines, ""])


def as_latex(table: Table) -> str:
    """The shown columns as a booktabs table, with the title as its caption."""
    is_text = [table.is_text(key) for key in table.columns]

    def line(cells: Iterable[str]) -> str:
        signed = (
            cell if text else re.sub(r"(?<![\w.])-(?=\d)", "−", cell)
            for cell, text in zip(cells, is_text, strict=True)
        )
        return " & ".join(map(for_latex, signed)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{for_latex(table.title)}}}",
        rf"\begin{{tabular}}{{{''.join('l' if text else 'r' for text in is_text)}}}",
        r"\toprule",
        line(table.columns.values()),
        r"\midrule",
        *map(line, table.cells()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


FORMATS = {
    "csv": Format("CSV", ".csv", as_csv),
    "markdown": Format("Markdown", ".md", as_markdown),
    "latex": Format("LaTeX", ".tex", as_latex),
}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return for_spreadsheet(one_line(value))
    if isinstance(value, Mapping | list | tuple):
        return to_json(value)
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return value
