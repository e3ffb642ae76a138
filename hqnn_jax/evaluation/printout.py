"""How the results of `evaluation` print."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hqnn_jax import notebook_html
from hqnn_jax.errors import printable
from hqnn_jax.tables import Table

_UNFOLDED = 10_000


@dataclass(frozen=True)
class Printout(Table):
    """A table with four decimals, one line per row, and notes below."""

    notes: Sequence[str] = ()

    def to_text(self, width: int | None = None) -> str:
        grid = [self._grid(width or _UNFOLDED, box=None)] if self.rows else []
        return "\n".join([self.title, *grid, *(f"Note: {printable(note)}" for note in self.notes)])

    def _repr_html_(self) -> str:
        table = notebook_html.table(list(self.columns.values()), self.cells()) if self.rows else ""
        notes = (notebook_html.paragraph(f"Note: {note}") for note in self.notes)
        return notebook_html.block(notebook_html.heading(self.title), table, *notes)

    def _cell(self, value: Any) -> str:
        if not isinstance(value, float):
            return super()._cell(value) if isinstance(value, bool) else str(value).replace("\n", r"\n")
        if math.isnan(value):
            return "n/a"
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.2e}"
