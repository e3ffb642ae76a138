"""Delimited text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
