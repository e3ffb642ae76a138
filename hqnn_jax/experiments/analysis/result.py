"""The shape that every analysis of a record shares: sentences first, then tables."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hqnn_jax import notebook_html
from hqnn_jax.errors import printable
from hqnn_jax.records.record import Record


@dataclass(frozen=True)
class Table:
    """Rows for reading. `columns` maps the keys to show to their headings; an export takes every key."""

    name: str
    title: str
    rows: Sequence[Mapping[str, Any]]
    columns: Mapping[str, str]

    def cells(self) -> list[list[str]]:
        """The shown columns of each row, as text."""
        return [[format_cell(row.get(key)) for key in self.columns] for row in self.rows]

    def is_text(self, key: str) -> bool:
        """Whether a column holds words, which align left, and not numbers."""
        return any(isinstance(row.get(key), str) for row in self.rows)

    def __rich__(self) -> RichTable:
        table = RichTable(title=Text(printable(self.title)), title_justify="left", box=box.SIMPLE_HEAD)
        table.pad_edge = table.show_edge = False
        table.collapse_padding = True
        table.min_width = min(len(self.title), 80)
        for key, heading in self.columns.items():
            justify: Any = "left" if self.is_text(key) else "right"
            table.add_column(Text(printable(heading)), justify=justify, overflow="fold")
        for row in self.cells():
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table

    def _repr_html_(self) -> str:
        sides = ["left" if self.is_text(key) else "right" for key in self.columns]
        table = notebook_html.table(list(self.columns.values()), self.cells(), sides)
        return notebook_html.block(notebook_html.heading(self.title), table)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What an analysis read from a record. `rows` is a list of plain dicts."""

    record: Record
    rows: list[dict[str, Any]]

    def tables(self) -> list[Table]:
        """The evidence, most important first."""
        raise NotImplementedError

    def sentences(self) -> list[str]:
        """The conclusions, in plain words."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints."""
        findings = {name: [vars(f) for f in data.findings] for name, data in self.record.datasets.items()}
        return {"rows": self.rows, "findings": findings}

    def to_frame(self) -> pd.DataFrame:
        """`rows` as a DataFrame."""
        return pd.DataFrame(self.rows)

    def to_text(self, width: int | None = None) -> str:
        """The tables, folded to fit in `width` columns, and then the sentences."""
        text = io.StringIO()
        console = Console(file=text, width=width or 200, color_system=None, force_jupyter=False)
        for table in self.tables():
            console.print(table, "")
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        return "\n".join(lines + [printable(sentence) for sentence in self.sentences()]).rstrip()

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        sentences = map(notebook_html.paragraph, self.sentences())
        return notebook_html.block(*sentences, *(table._repr_html_() for table in self.tables()))


class Analysis:
    """How a record is read. Each kind is a frozen dataclass of plain settings, stored with the experiment."""

    def check(self, experiment: Any) -> None:
        """Refuse, before any training, an experiment whose record this analysis could not read."""

    def read(self, record: Record) -> Result:
        raise NotImplementedError


def format_cell(value: Any) -> str:
    """A value as tables show it: three decimals, and a dash for what is missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 5e-4 else f"{value:.3f}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        cells = [format_cell(item) for item in value]
        return "–" if set(cells) == {"–"} else ", ".join(cells)
    return str(value)
