"""What a check of data or of a circuit found."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from hqnn_jax.errors import printable

__all__ = ["Finding", "Report"]

Severity = Literal["error", "warning", "info"]


@dataclass(frozen=True)
class Finding:
    """One observation. `code` is stable across releases, and `value` is ready for JSON."""

    code: str
    severity: Severity
    message: str
    remedy: str = ""
    value: Any = None

    def __str__(self) -> str:
        return f"{self.severity} {self.code}: {self.message} {self.remedy}".rstrip()


class Report(tuple[Finding, ...]):
    """A tuple of findings, so it is falsy when nothing was found.

    >>> report = Report([Finding("ONE_CLASS", "error", "Every row is negative.", "Name another target.")])
    >>> report.codes
    ('ONE_CLASS',)
    >>> print(report)
    error ONE_CLASS: Every row is negative. Name another target.
    """

    def __new__(cls, findings: Iterable[Finding] = ()) -> "Report":
        return super().__new__(cls, findings)

    @property
    def codes(self) -> tuple[str, ...]:
        """The code of each finding, in order."""
        return tuple(finding.code for finding in self)

    def __str__(self) -> str:
        return printable("\n".join(map(str, self))) or "No findings."

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = [(finding.severity, finding.code, finding.message, finding.remedy) for finding in self]
        return (
            notebook_table(rows, ("severity", "code", "finding", "remedy")) if rows else "<p>No findings.</p>"
        )


def notebook_table(rows: Iterable[Iterable[object]], header: Iterable[str] = ()) -> str:
    """Rows of words as HTML, in which a name from a file stays text."""

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (html.escape(printable(str(cell))) for cell in cells)
        return "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts)

    lines = [line("th", header), *(line("td", row) for row in rows)]
    body = "".join(f"<tr>{cells}</tr>" for cells in lines if cells)
    # These classes stop notebooks from typesetting a name between dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'
