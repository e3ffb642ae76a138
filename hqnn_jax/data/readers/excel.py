"""Excel workbooks. A sheet goes through the CSV reader, so titles, headers and gaps follow its rules."""

import dataclasses
import datetime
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
from hqnn_jax.findings import Finding

_ROWS_TO_CHECK = 200


def read_excel(path: Path, file: str, layout: Layout, notation: Notation, as_text: list[str]) -> Table:
    """The named sheet, or else the first visible one that holds anything."""
    try:
        # openpyxl warns of styles and extensions that it drops, which no value depends on.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            title, rows, others = _sheet(path, file, layout.sheet)
            _check_formulas(path, file, title, rows)
    except (zipfile.BadZipFile, zlib.error, InvalidFileException, KeyError, SyntaxError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{file} is damaged, locked or no Excel workbook; save it again as .xlsx or CSV."
        ) from error
    width = max(map(len, rows), default=0)
    lines = (
        ",".join(_field(cell, notation) for cell in row) + "," * (width - max(len(row), 1)) + "\n"
        for row in rows
    )
    table = read_delimited(lines, file, dataclasses.replace(layout, separator=","), notation, as_text)
    if others:
        message = f"Sheet {title!r} was read, not {listed(others)}."
        table.notes.insert(
            0, Finding("SEVERAL_SHEETS", "warning", message, "Choose one with --sheet.", title)
        )
    return table


def _sheet(path: Path, file: str, named: str | None) -> tuple[str, list[tuple[Any, ...]], list[str]]:
    with (
        path.open("rb") as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
        if named is None:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets = [
                sheet for sheet in visible if any(cell is not None for row in sheet.values for cell in row)
            ]
        else:
            sheets = [sheet for sheet in book.worksheets if folded(sheet.title) == folded(named)][:1]
        if not sheets:
            raise (
                InputError(f"{file} is empty.")
                if named is None
                else unknown_name("sheet", named, book.sheetnames)
            )
        return sheets[0].title, list(sheets[0].values), [sheet.title for sheet in sheets[1:]]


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
