"""Where the table starts in a file of new rows. The model knows its columns, so one row is enough."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from hqnn_jax.data.columns.cells import MISSING_AMONG_NUMBERS, Notation, split_amount
from hqnn_jax.data.columns.choices import Choices
from hqnn_jax.data.columns.names import column_names, folded, listed, tidy, unnamed
from hqnn_jax.data.readers.layout import Layout, Row, Top, counts_up, find_top, is_prose, padded_header
from hqnn_jax.data.readers.lines import split_rows
from hqnn_jax.errors import InputError

_SEPARATORS = (",", ";", "\t", "|")


def find_fitted_top(
    head: list[str], file: str, layout: Layout, notation: Notation, sniff: Callable[[], str]
) -> tuple[str, Top]:
    """The separator and the top: by the model's column names, or else by its columns' positions."""
    fitted = layout.fitted or Choices()
    if layout.header is not False and fitted.features:
        tried = [layout.delimiter] if layout.delimiter else [fitted.separator, *_SEPARATORS]
        for separator in filter(None, dict.fromkeys(tried)):
            if top := _named_top(head, separator, file, fitted):
                return separator, top
    separator = layout.delimiter or _saved_separator(head, file, fitted) or sniff()
    rows = list(split_rows(head, separator, file))
    header = fitted.header if layout.header is None else layout.header
    if header is False and fitted.columns:
        return separator, _placed_top(rows, file, layout, fitted, notation)
    if fitted.columns and layout.header is None:
        _check_named(rows, file, fitted)
    return separator, find_top(
        _filled(rows) or rows, file, dataclasses.replace(layout, header=header), notation
    )


def names_by_position(width: int, file: str, fitted: Choices) -> list[str]:
    """Without a header, the columns are the training table's: all, all but the target, or the features."""
    unlabelled = [name for name in fitted.columns if name != fitted.target]
    for names in (list(fitted.columns), unlabelled, list(fitted.features)):
        if len(names) == width:
            return names
    names = [unnamed(position) for position in range(1, width + 1)]
    if fitted.features.keys() <= set(names):
        return names
    raise InputError(
        f"{file} has {width} columns and no header, but the model was fitted on {len(fitted.columns)}; "
        "give the same columns in the same order, with or without the target."
    )


def _named_top(head: list[str], separator: str, file: str, fitted: Choices) -> Top | None:
    wanted, rows = {folded(name) for name in fitted.features}, []
    with suppress(InputError):  # under a wrong separator, a whole line may be one huge field
        rows = list(split_rows(head, separator, file))
    start = next((position for position, row in enumerate(rows) if _holds_names(row, wanted)), None)
    if start is None:
        return None
    header, below = rows[start], rows[start + 1 :]
    data = _filled(below)
    width = _usual_width(data or [header])
    return Top(_filled(rows[:start]), padded_header(header, width, data, file), width, data, header.last_line)


def _holds_names(row: Row, wanted: set[str]) -> bool:
    # R leaves the row names' column out of the header, so a header may be one field short.
    if len(row.cells) + 1 < len(wanted) or wanted.isdisjoint(map(folded, row.cells)):
        return False
    return any(wanted <= set(map(folded, column_names(cells))) for cells in (row.cells, ["", *row.cells]))


def _check_named(rows: list[Row], file: str, fitted: Choices) -> None:
    cells = {folded(name) for row in rows for name in column_names(row.cells)}
    if cells.isdisjoint(map(folded, fitted.features)):
        raise InputError(
            f"No line at the top of {file} names the model's columns ({listed(list(fitted.features), 3)}); "
            "add a header, or pass --no-header if the columns are in the training table's order."
        )


def _saved_separator(head: list[str], file: str, fitted: Choices) -> str | None:
    """The training file's separator, unless it does not part these rows."""
    if fitted.separator is None:
        return None
    width = _usual_width(list(split_rows(head, fitted.separator, file)))
    return fitted.separator if width >= len(fitted.features) else None


def _placed_top(rows: list[Row], file: str, layout: Layout, fitted: Choices, notation: Notation) -> Top:
    """The lines that were skipped in the training file are skipped again, but never a row of data."""
    width = _usual_width(_filled(rows) or rows)
    names = names_by_position(width, file, fitted)
    skipped = fitted.skip_rows if layout.skip_rows is None else 0
    titles = [row for row in rows if row.last_line <= skipped]
    start = max(
        (k + 1 for k, row in enumerate(titles) if not _is_data(row, names, fitted, notation)), default=0
    )
    above = rows[start].first_line - 1 if start < len(rows) else rows[-1].last_line
    return Top(_filled(rows[:start]), None, width, _filled(rows[start:]), above)


def _is_data(row: Row, names: list[str], fitted: Choices, notation: Notation) -> bool:
    if (
        len(row.cells) != len(names)
        or not _filled([row])
        or is_prose(row, len(names))
        or counts_up(row.cells)
    ):
        return False
    numeric = {name for name, column in fitted.features.items() if column.kind == "numbers"}
    no_numbers = notation.gaps | MISSING_AMONG_NUMBERS | {"true", "false"}
    cells = (tidy(cell) for name, cell in zip(names, row.cells, strict=True) if name in numeric)
    return all(split_amount(cell) or folded(cell) in no_numbers for cell in cells)


def _filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(map(str.strip, row.cells))]


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
