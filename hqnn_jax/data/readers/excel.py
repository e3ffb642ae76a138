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
from openpyxl.utils.exceptions import InvalidFileException

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import folded, listed
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.readers.delimited import read_delimited
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.findings import Finding

_ROWS_TO_CHECK = 200
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_TO_BE_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_NO_RESULT = "#NO-RESULT!"  # with its address, stands for a formula until its column has a name


def read_excel(path: Path, file: str, layout: Layout, notation: Notation, as_text: list[str]) -> RawTable:
    """The named sheet, or else the only one that holds a table."""
    try:
        # openpyxl warns of styles and extensions that it drops, which no value depends on.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            title, rows = _sheet(path, file, layout)
            uncalculated = _uncalculated(path, title, rows)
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
    width = max(map(len, rows), default=0)
    as_typed = layout.fitted is not None
    lines = (
        ",".join(_field(cell, notation, as_typed) for cell in row) + "," * (width - max(len(row), 1)) + "\n"
        for row in rows
    )
    try:
        table = read_delimited(lines, file, dataclasses.replace(layout, separator=","), notation, as_text)
    except InputError as error:
        if _NO_RESULT in str(error):
            raise _formula_error(file, uncalculated[0].coordinate) from None
        raise
    notes = [*table.notes, *(_formula_notes(table.cells, file) if uncalculated else ())]
    found = dataclasses.replace(table.found, sheet=title, separator=None)
    return dataclasses.replace(table, notes=notes, found=found)


def _sheet(path: Path, file: str, layout: Layout) -> tuple[str, list[list[Any]]]:
    with (
        path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
        named = layout.sheet
        if named is None and layout.fitted and layout.fitted.sheet in book.sheetnames:
            named = layout.fitted.sheet
        if named is None:
            sheets = [sheet for sheet in book.worksheets if _shows_a_table(sheet)] or book.worksheets[:1]
        else:
            sheets = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(named)][:1]
        if not sheets:
            raise unknown_name("sheet", named, [sheet.title for sheet in book.worksheets])
        if len(sheets) > 1:
            titles = listed([sheet.title for sheet in sheets])
            raise InputError(f"{file} has tables on the sheets {titles}; choose one with --sheet.")
        return sheets[0].title, [[_stored(cell) for cell in row] for row in sheets[0].rows]


def _stored(cell: Any) -> Any:
    """An empty text is a result, as of =IF(A1, "", 1), and None is none."""
    return "" if cell.value is None and cell.data_type == "str" else cell.value


def _shows_a_table(sheet: Any) -> bool:
    filled = (sum(cell is not None for cell in row) for row in itertools.islice(sheet.values, _ROWS_TO_CHECK))
    return sheet.sheet_state == "visible" and sum(count > 1 for count in filled) > 2


def _uncalculated(path: Path, title: str, rows: list[list[Any]]) -> list[Any]:
    """The cells of formulas that no program has calculated.

    openpyxl stores no result. XlsxWriter stores 0, and asks for the workbook to be calculated when opened.
    """
    with zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if name.endswith(".xml")]
        if not any(_FORMULA.search(archive.read(name)) for name in parts):
            return []
        pending = any(_TO_BE_CALCULATED.search(archive.read(name)) for name in parts if "workbook" in name)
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
