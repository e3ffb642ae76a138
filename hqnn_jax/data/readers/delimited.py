"""CSV, TSV and their kin. DuckDB finds the separator and parses; this module refuses what is ambiguous."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, split_amount
from hqnn_jax.data.columns.names import column_names, positions_of, quoted
from hqnn_jax.data.columns.table import Choices, RawTable
from hqnn_jax.data.readers.engine import Workspace, read_rows, sniff_separator, workspace
from hqnn_jax.data.readers.layout import (
    Layout,
    Top,
    blanked,
    find_fitted_top,
    find_top,
    first_lines,
    names_by_position,
    split_rows,
    unaligned,
    with_empty_rows,
)
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_RIVALS_OF_THE_COMMA = {";": "semicolon", "\t": "tab", "|": "'|'"}
_POINTED = re.compile(r"[+-]?\d*\.[\d.]+")
_THOUSANDS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


def read_delimited(
    lines: Iterable[str], file: str, layout: Layout, notation: Notation, as_text: list[str]
) -> RawTable:
    """The table in these lines. The columns named in `as_text` stay text even if they hold numbers."""
    lines, fitted = blanked(lines, layout), layout.fitted
    head = first_lines(lines)
    if all(line == "\n" for line in head):
        raise InputError(f"{file} is empty{' below the skipped rows' if layout.skip_rows else ''}.")
    with workspace() as space:
        separator, top = _find_layout(space, head, file, layout, notation)
        names = _names(top, file, fitted)
        body = unaligned(itertools.chain(head[top.above :], lines), separator)
        columns = read_rows(
            space,
            itertools.chain(
                ["\n"] * top.above, with_empty_rows(body, separator, top.width) if fitted else body
            ),
            file,
            separator=separator,
            width=top.width,
            notation=notation,
            as_text=positions_of(as_text, column_names(names)),
        )
    if not len(columns[0]):
        raise InputError(f"{file} has column names but no rows of data.")
    used = range(top.width) if fitted and fitted.features else _used_columns(columns, top.header)
    named = dict(zip(column_names(names[k] for k in used), (columns[k] for k in used), strict=True))
    cells, notes = pd.DataFrame(named, copy=False), list(_notes(top, fitted))
    if _ends_with_totals(columns):
        if fitted:
            message = "The last row may hold the sums of the rows above it. It is predicted like the others."
            notes.append(Finding("TOTALS_KEPT", "warning", message))
        else:
            message = "The last row holds the sums of the rows above it, and is not read as data."
            cells, notes = cells.iloc[:-1], [*notes, Finding("TOTALS_SKIPPED", "warning", message)]
    skipped = 0 if top.header else top.above
    found = Choices(separator=separator, header=top.header is not None, skip_rows=skipped)
    return RawTable(cells, notes=notes, found=found)


def _find_layout(
    space: Workspace, head: list[str], file: str, layout: Layout, notation: Notation
) -> tuple[str, Top]:
    def sniff() -> str:
        return sniff_separator(space, [line for line in head if line != "\n"])

    if layout.fitted is None:
        separator = layout.delimiter or sniff()
        top = find_top(list(split_rows(head, separator, file)), file, layout, notation)
    else:
        separator, top = find_fitted_top(head, file, layout, notation, sniff)
    known = layout.fitted or Choices()
    is_named = bool(top.header and positions_of(known.features, top.header))
    if layout.separator is None and separator != known.separator and not is_named and top.data:
        _check_separator(top, separator, file)
    if notation.decimal is None and separator not in (",", known.separator):
        _check_points(top, file)
    return separator, top


def _names(top: Top, file: str, fitted: Choices | None) -> list[str]:
    if top.header is None and fitted and fitted.columns:
        return names_by_position(top.width, file, fitted)
    return top.header or [""] * top.width


def _check_separator(top: Top, separator: str, file: str) -> None:
    cell, line = top.data[0].cells[0], top.data[0].first_line
    if top.width == 1 and not split_amount(cell):
        remedy = "name the character between its fields with --separator, such as --separator space"
        if separator in cell:
            remedy = "remove the quotes around whole lines"
        raise InputError(f"{file} reads as a single column ({quoted(cell)} on line {line}); {remedy}.")
    rows = [row.cells for row in top.data] + ([top.header] if top.header else [])
    for rival, name in _RIVALS_OF_THE_COMMA.items() if separator == "," else ():
        counts = {"".join(cells).rstrip().count(rival) for cells in rows}
        if len(counts) == 1 and counts != {0}:
            raise InputError(
                f"The rows of {file} split evenly at both ',' and {rival!r}; pass --separator {name} "
                "(with --decimal ',' for decimal commas) or --separator comma."
            )


def _check_points(top: Top, file: str) -> None:
    """Where commas do not part fields they may mark decimals, and then 1.234 is a thousand and more."""
    pointed = [
        (row, cell) for row in top.data for cell in map(str.strip, row.cells) if _POINTED.fullmatch(cell)
    ]
    single = [(row, cell) for row, cell in pointed if cell.count(".") == 1]
    if single and all(_THOUSANDS_POINT.fullmatch(cell) for _, cell in single):
        row, cell = single[0]
        raise InputError(
            f"Line {row.first_line} of {file} holds {cell}, where the point could mark decimals or "
            "thousands; pass --decimal '.' for the first, or --decimal ',' for the second."
        )


def _used_columns(columns: list[np.ndarray | pd.Categorical], header: list[str] | None) -> list[int]:
    """Spreadsheets pad a table with columns that have neither a name nor a value."""
    used = [
        k
        for k, values in enumerate(columns)
        if (header and header[k].strip()) or not isinstance(values, np.ndarray) or not np.isnan(values).all()
    ]
    return used if header else list(range(max(used, default=0) + 1))


def _ends_with_totals(columns: list[np.ndarray | pd.Categorical]) -> bool:
    filled = [values for values in columns if isinstance(values, np.ndarray) and not np.isnan(values[-1])]
    telling = [
        (np.nan_to_num(values[:-1]), values[-1]) for values in filled if len(values) > 5 and values[-1]
    ]
    # A flag that is set twice also equals the sum above it, so a total must exceed every one of its terms.
    totals = sum(
        np.isclose(last, rest.sum(), atol=0) and abs(last) > np.abs(rest).max() for rest, last in telling
    )
    return bool(2 * totals > len(telling))


def _notes(top: Top, fitted: Choices | None) -> Iterator[Finding]:
    if top.titles:
        count, first = top.titles[-1].last_line, next(filter(str.strip, top.titles[0].cells), "")
        message = f"The table starts below line {count}; the text above it ({quoted(first)}) is skipped."
        yield Finding("TITLE_SKIPPED", "info", message, "Say where it starts with --skip-rows.", count)
    if top.header is None and not (fitted and fitted.columns):
        message = "The first row is data, so the columns are named column_1, column_2 and so on."
        yield Finding("NO_HEADER", "info", message, "Pass --header if it holds names.")
