"""Excel workbooks. A sheet goes through the CSV reader, so titles, headers and gaps follow its rules."""

import dataclasses
import datetime
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils import range_boundaries
from openpyxl.utils.exceptions import InvalidFileException

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import folded, listed
from hqnn_jax.data.columns.table import RawTable, check_size
from hqnn_jax.data.readers.delimited import read_delimited
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.findings import Finding

_ROWS_TO_CHECK = 200
_CELL = re.compile(rb"<(?:\w+:)?(?:c|si)[ />]")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_NO_RESULT = "#NO-RESULT!"  # with its address, stands for a formula until its column has a name


def read_excel(path: Path, file: str, layout: Layout, notation: Notation, as_text: list[str]) -> RawTable:
    """The named sheet, or else the only one that holds a table."""
    try:
        # openpyxl warns of styles and extensions that it drops, which no value depends on.
        with warnings.catch_warnings(action="ignore", category=UserWarning), zipfile.ZipFile(path) as archive:
            _check_archive(archive, file)
            title, part, rows = _sheet(path, file, layout)
            uncalculated = (
                _uncalculated(path, title, rows, archive) if _found(_FORMULA, archive, part) else []
            )
            merged = [range_boundaries(cells.decode()) for cells in _found(_MERGED, archive, part)]
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, InvalidFileException, KeyError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{file} is damaged, locked or not an Excel workbook; save it again as .xlsx or CSV."
        ) from error
    for cell in uncalculated:
        rows[cell.row - 1][cell.column - 1] = _NO_RESULT + cell.coordinate
    while rows and all(value in (None, "") for value in rows[-1]):
        rows.pop()
    # A cell that only has a style is no part of the table.
    width = max((k for row in rows for k, cell in enumerate(row, start=1) if cell is not None), default=0)
    check_size(file, rows=len(rows) - 1, columns=width)
    rows = [row[:width] + [None] * (width - len(row)) for row in rows]
    _fill_merged(rows, merged, file)
    # A text that repeats is stored once.
    check_size(file, n_bytes=sum(len(cell) for row in rows for cell in row if isinstance(cell, str)))
    as_typed = layout.fitted is not None
    lines = (",".join(_field(cell, notation, as_typed) for cell in row) + "\n" for row in rows)
    try:
        table = read_delimited(
            lines, len(rows), file, dataclasses.replace(layout, separator=","), notation, as_text
        )
    except InputError as error:
        if _NO_RESULT in str(error):
            raise _formula_error(file, uncalculated[0].coordinate) from None
        raise
    notes = [*table.notes, *(_formula_notes(table.cells, file) if uncalculated else ())]
    if layout.sheet is None and title == layout.known.sheet:
        notes.append(
            Finding(
                "SAME_SHEET",
                "info",
                f"The sheet {title!r} is read, as in training.",
                "Name another with --sheet.",
            )
        )
    # Only a sheet that was asked for is a choice. A stored number shows no decimal mark.
    found = dataclasses.replace(table.found, sheet=title if layout.sheet else None, separator=None)
    return dataclasses.replace(table, notes=notes, found=found, first_cells={})


def _sheet(path: Path, file: str, layout: Layout) -> tuple[str, str, list[list[Any]]]:
    """Its title, its part of the archive, and its rows."""
    with (
        path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
        named = layout.sheet
        if named is None and layout.known.sheet in book.sheetnames:
            named = layout.known.sheet
        if named is None:
            sheets = [sheet for sheet in book.worksheets if _shows_a_table(sheet)] or book.worksheets[:1]
        else:
            sheets = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(named)][:1]
        if not sheets:
            raise unknown_name("sheet", named, [sheet.title for sheet in book.worksheets])
        if len(sheets) > 1:
            titles = listed([sheet.title for sheet in sheets])
            raise InputError(f"{file} has tables on the sheets {titles}; choose one with --sheet.")
        rows: list[list[Any]] = []
        n_cells = 0
        for row in sheets[0].rows:
            n_cells += len(row)
            check_size(file, rows=len(rows), cells=n_cells)
            rows.append([_stored(cell) for cell in row])
        return sheets[0].title, sheets[0]._worksheet_path, rows


def _check_archive(archive: zipfile.ZipFile, file: str) -> None:
    """Counting cells is far quicker than reading them."""
    check_size(file, n_bytes=sum(part.file_size for part in archive.infolist()))
    for part in archive.infolist():
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or part.flag_bits & 1:
            raise zipfile.BadZipFile
        for count in itertools.accumulate(len(_CELL.findall(xml)) for xml in _pieces(archive, part.filename)):
            check_size(file, cells=count)


def _pieces(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A part of the archive, cut only before a tag."""
    rest = b""
    with archive.open(part) as xml:
        while piece := xml.read(1 << 20):
            whole, bracket, opened = (rest + piece).rpartition(b"<")
            rest = bracket + opened[:1000]
            yield whole


def _found(pattern: re.Pattern[bytes], archive: zipfile.ZipFile, part: str) -> set[bytes]:
    """What openpyxl does not tell unless it holds the whole workbook in memory."""
    return {match for xml in _pieces(archive, part) for match in pattern.findall(xml)}


def _fill_merged(rows: list[list[Any]], merged: list[tuple[int, int, int, int]], file: str) -> None:
    """Every cell of a merged range gets its value. Titles and remarks stay in their first column."""
    wide = {top - 1 for left, top, right, _ in merged if right > left}
    is_shared = [sum(cell is not None for cell in row) > 1 for row in rows]
    header = next((k for k, shared in enumerate(is_shared) if shared and k not in wide), len(rows))
    n_cells = 0
    for left, top, right, bottom in sorted(merged):
        if not (0 < top <= len(rows) and left <= len(rows[0])):
            continue
        value, is_data = rows[top - 1][left - 1], top > header and is_shared[top - 1]
        span = min(right, len(rows[0])) - left + 1 if is_data else 1
        below = rows[top - 1 : bottom]
        check_size(file, cells=(n_cells := n_cells + span * len(below)))
        for row in below:
            row[left - 1 : left - 1 + span] = [value] * span


def _stored(cell: Any) -> Any:
    """An empty text is a result, as of =IF(A1, "", 1), and None is none."""
    return "" if cell.value is None and cell.data_type == "str" else cell.value


def _shows_a_table(sheet: Any) -> bool:
    filled = (sum(cell is not None for cell in row) for row in itertools.islice(sheet.values, _ROWS_TO_CHECK))
    return sheet.sheet_state == "visible" and sum(count > 1 for count in filled) > 2


def _uncalculated(path: Path, title: str, rows: list[list[Any]], archive: zipfile.ZipFile) -> list[Any]:
    """The cells of formulas that no program has calculated.

    openpyxl stores no result. XlsxWriter stores 0, and asks for the workbook to be calculated when opened.
    """
    pending = any(
        _found(_TO_BE_CALCULATED, archive, part) for part in archive.namelist() if "workbook" in part
    )
    with path.open("rb") as stream, closing(openpyxl.load_workbook(stream, read_only=True)) as book:
        book[title].reset_dimensions()
        formulas = [
            (cell, value)
            for values, cells in zip(rows, book[title].rows, strict=True)
            for value, cell in zip(values, cells, strict=True)
            if cell.data_type == "f"
        ]
    zeros = (0, datetime.time(), datetime.timedelta())
    calculated = {cell.column for cell, value in formulas if value not in (None, *zeros)}
    return [cell for cell, value in formulas if value is None or (pending and cell.column not in calculated)]


def _formula_notes(cells: pd.DataFrame, file: str) -> Iterator[Finding]:
    for name, column in cells.items():
        texts = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else ()
        if first := next((text for text in (name, *texts) if text.startswith(_NO_RESULT)), None):
            message = str(_formula_error(file, first.removeprefix(_NO_RESULT)))
            yield Finding("FORMULA_NOT_CALCULATED", "error", message, value=name)


def _formula_error(file: str, address: str) -> InputError:
    return InputError(
        f"Cell {address} of {file} is a formula whose result was never stored; open the workbook in a "
        "spreadsheet program, recalculate it (Ctrl+Shift+F9 in LibreOffice) and save it."
    )


def _field(cell: Any, notation: Notation, as_typed: bool) -> str:
    if cell is None or cell == "":
        return ""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    elif isinstance(cell, float):
        cell = repr(cell).replace(".", notation.decimal or ".")
    text = (
        str(cell)
        if as_typed and isinstance(cell, str) and cell.isprintable()
        else " ".join(str(cell).split())
    )
    return '"' + text.replace('"', '""') + '"'
