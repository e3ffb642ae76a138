"""What a check of data or of a circuit found."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from hqnn_jax import notebook_html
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

    def log(self, about: str = "") -> None:
        level = logging.INFO if self.severity == "info" else logging.WARNING
        text = printable(f"{about}{self.message} {self.remedy}".rstrip())
        logging.getLogger("hqnn_jax").log(level, "%s", text)


class FitWarning(UserWarning):
    """One of an estimator's `fit_findings_`. The runner hides these, and puts them in the result."""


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
        if not self:
            return notebook_html.paragraph(str(self))
        header = ("severity", "code", "finding", "remedy")
        rows = [(finding.severity, finding.code, finding.message, finding.remedy) for finding in self]
        return notebook_html.block(notebook_html.table(header, rows, ["left"] * len(header)))
