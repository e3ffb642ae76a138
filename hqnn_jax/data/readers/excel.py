"""Excel workbooks. A sheet goes through the CSV reader, so titles, headers and gaps follow its rules."""

import dataclasses
import datetime
import itertools
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.exceptions import InvalidFileException

from hqnn_jax.data.cells import Notation
from hqnn_jax.data.names import folded, listed
from hqnn_jax.data.readers.delimited import read_delimited
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.data.table import Table
from hqnn_jax.errors import InputError, unknown_name

_ROWS_TO_CHECK = 200


def read_excel(path: Path, file: str, layout: Layout, notation: Notation, as_text: list[str]) -> Table:
    """The named sheet, or else the only one that holds a table."""
    try:
        # openpyxl warns of styles and extensions that it drops, which no value depends on.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            title, rows = _sheet(path, file, layout.sheet)
            _check_formulas(path, file, title, rows)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, InvalidFileException, KeyError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{file} is damaged, locked or no Excel workbook; save it again as .xlsx or CSV."
        ) from error
    width = max(map(len, rows), default=0)
    lines = (
        ",".join(_field(cell, notation) for cell in row) + "," * (width - max(len(row), 1)) + "\n"
        for row in rows
    )
    return read_delimited(lines, file, dataclasses.replace(layout, separator=","), notation, as_text)


def _sheet(path: Path, file: str, named: str | None) -> tuple[str, list[tuple[Any, ...]]]:
    with (
        path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
        if named is None:
            sheets = [sheet for sheet in book.worksheets if _shows_a_table(sheet)] or book.worksheets[:1]
        else:
            sheets = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(named)][:1]
        if not sheets:
            raise unknown_name("sheet", named, [sheet.title for sheet in book.worksheets])
        if len(sheets) > 1:
            titles = listed([sheet.title for sheet in sheets])
            raise InputError(f"{file} has tables on the sheets {titles}; choose one with --sheet.")
        return sheets[0].title, list(sheets[0].values)


def _shows_a_table(sheet: Any) -> bool:
    filled = (sum(cell is not None for cell in row) for row in itertools.islice(sheet.values, _ROWS_TO_CHECK))
    return sheet.sheet_state == "visible" and sum(count > 1 for count in filled) > 2


def _check_formulas(path: Path, file: str, title: str, rows: list[tuple[Any, ...]]) -> None:
    """A workbook written by a script holds formulas without their results, which would read as gaps."""
    with path.open("rb") as stream, closing(openpyxl.load_workbook(stream, read_only=True)) as book:
        book[title].reset_dimensions()
        formulas = [
            (cell.coordinate, value)
            for values, cells in zip(rows[:_ROWS_TO_CHECK], book[title].rows, strict=False)
            for value, cell in zip(values, cells, strict=False)
            if cell.data_type == "f"
        ]
    if formulas and all(value is None for _, value in formulas):
        raise InputError(
            f"Cell {formulas[0][0]} of {file} is a formula whose result was never stored; "
            "open the workbook in a spreadsheet program and save it."
        )


def _field(cell: Any, notation: Notation) -> str:
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    elif isinstance(cell, float):
        cell = repr(cell).replace(".", notation.decimal or ".")
    return "" if cell is None else '"' + " ".join(str(cell).split()).replace('"', '""') + '"'
