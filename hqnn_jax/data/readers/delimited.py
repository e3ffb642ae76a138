"""Comma-, semicolon-, tab- and otherwise separated text."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import column_names, positions_of, quoted
from hqnn_jax.data.columns.table import Choices, RawTable, check_size
from hqnn_jax.data.readers.engine import read_rows, sniff_separator, workspace
from hqnn_jax.data.readers.layout import Layout, Top, find_top, unaligned
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_HEAD_LINES, _FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 200, 20, 4_000_000
_BLANK_LINE = re.compile(r"[^\S\t]*\x1a?\n?")
_EMPTY_ROW = re.compile(r'(?:[\s,;|\x1a]|"")*+')


def read_delimited(
    lines: Iterable[str], n_lines: int, file: str, layout: Layout, notation: Notation, as_text: list[str]
) -> RawTable:
    """The table in these lines, of which `n_lines` are filled. The columns in `as_text` stay text."""
    # A line that is no row becomes an empty one, which keeps the numbering. An empty row is still predicted.
    fitted, skipped = layout.fitted, layout.skip_rows or 0
    empty = _BLANK_LINE if fitted else _EMPTY_ROW
    lines = ("\n" if k < skipped or empty.fullmatch(line) else line for k, line in enumerate(lines))
    head = _head(lines)
    if all(line == "\n" for line in head):
        raise InputError(f"{file} is empty{' below the skipped rows' if skipped else ''}.")
    with workspace() as space:
        top = find_top(head, file, layout, notation, lambda: sniff_separator(space, head))
        separator, width = top.separator, len(top.names)
        check_size(file, rows=n_lines - 1, columns=width)
        body = unaligned(itertools.chain(head[top.above :], lines), separator)
        columns = read_rows(
            space,
            itertools.chain(["\n"] * top.above, _with_empty_rows(body, separator, width) if fitted else body),
            file,
            separator=separator,
            width=width,
            notation=notation,
            as_text=positions_of(as_text, column_names(top.names)),
        )
    if not len(columns[0]):
        raise InputError(f"{file} has column names but no rows of data.")
    used = range(width) if layout.known.features else _used_columns(columns, top)
    places = dict(zip(column_names(top.names[k] for k in used), used, strict=True))
    cells = pd.DataFrame({name: columns[k] for name, k in places.items()}, copy=False)
    notes = list(_notes(top))
    if _ends_with_totals(columns):
        if fitted:
            message = "The last row may hold the sums of the rows above it. It is predicted like the others."
            notes.append(Finding("TOTALS_KEPT", "warning", message))
        else:
            message = "The last row holds the sums of the rows above it, and is not read as data."
            cells, notes = cells.iloc[:-1], [*notes, Finding("TOTALS_SKIPPED", "warning", message)]
    found = Choices(
        separator=separator, header=bool(top.header), skip_rows=0 if top.header else max(top.above, skipped)
    )
    whole = [row.cells for row in top.data if len(row.cells) >= width]
    first_cells = {name: [row[k].strip() for row in whole] for name, k in places.items()}
    return RawTable(cells, notes=notes, found=found, first_cells=first_cells)


def _head(lines: Iterator[str]) -> list[str]:
    """Enough lines to find the layout. They are taken from `lines`."""
    head, filled, size = [], 0, 0
    for line in lines:
        head.append(line)
        filled, size = filled + (line != "\n"), size + len(line)
        if filled >= (_HEAD_LINES if size < _HEAD_CHARACTERS else _FEWEST_HEAD_LINES):
            break
    return head


def _with_empty_rows(lines: Iterable[str], separator: str, width: int) -> Iterator[str]:
    """Rows of empty cells at the table's width. In a single column, a blank line above a row is one too."""
    empty, blanks = separator.join(['""'] * width) + "\n", 0
    for line in lines:
        if line == "\n" or (line.isspace() and separator not in line):
            blanks += 1
            continue
        yield from [empty if width == 1 else "\n"] * blanks
        blanks = 0
        yield empty if _EMPTY_ROW.fullmatch(line) and line.count(separator) != width - 1 else line


def _used_columns(columns: list[np.ndarray | pd.Categorical], top: Top) -> list[int]:
    """Spreadsheets pad a table with columns that have neither a name nor a value."""
    used = [
        k
        for k, values in enumerate(columns)
        if top.names[k].strip() or not isinstance(values, np.ndarray) or not np.isnan(values).all()
    ]
    return used if top.header else list(range(max(used, default=0) + 1))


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


def _notes(top: Top) -> Iterator[Finding]:
    if top.titles:
        count, first = top.titles[-1].last_line, "".join(top.titles[0].filled[:1])
        message = f"The table starts below line {count}; the text above it ({quoted(first)}) is skipped."
        yield Finding("TITLE_SKIPPED", "info", message, "Say where it starts with --skip-rows.", count)
    if not top.header and not any(top.names):
        message = "The first row is data, so the columns are named column_1, column_2 and so on."
        yield Finding("NO_HEADER", "info", message, "Pass --header if it holds names.")
