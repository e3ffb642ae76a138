"""Where a table starts in its file, and whether its first row holds names."""

import csv
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hqnn_jax.data.columns.cells import MISSING_AMONG_NUMBERS, Notation, split_amount
from hqnn_jax.data.columns.names import column_names, folded, listed, tidy, unnamed
from hqnn_jax.data.columns.table import Choices
from hqnn_jax.errors import InputError, check_count

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CELLS_TO_JUDGE = 9


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. None leaves a matter to the reader.

    `fitted` is set where the rows are to be predicted: how the model's training table was read.
    """

    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    fitted: Choices | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r"[\t -!#-~]", self.delimiter):
            raise InputError(f"--separator must be one character, 'tab' or 'space', not {self.separator!r}.")
        if self.header not in (None, True, False):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if self.skip_rows is not None:
            check_count("--skip-rows", self.skip_rows, least=0)
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"Unknown encoding {self.encoding!r}; try 'utf-8', 'cp1252' or 'utf-16'."
            ) from None

    @property
    def text_encoding(self) -> str | None:
        """The encoding that was given, or else the training file's."""
        return self.encoding or (self.fitted.encoding if self.fitted else None)

    @property
    def delimiter(self) -> str | None:
        """The separator as a character."""
        return None if self.separator is None else _SEPARATOR_NAMES.get(self.separator, self.separator)


class Row(NamedTuple):
    """A row that is not empty, with its first and last line in the file, counted from 1."""

    cells: list[str]
    first_line: int
    last_line: int


class Top(NamedTuple):
    """The rows above the table, its header if it has one, its width, and its first rows of data.

    `above` counts the lines above the data.
    """

    titles: list[Row]
    header: list[str] | None
    width: int
    data: list[Row]
    above: int


def find_top(rows: list[Row], file: str, layout: Layout, notation: Notation) -> Top:
    """Tell titles, header and data apart in the first rows of a file, or stop where that is ambiguous."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    start = 0 if layout.skip_rows is not None else _first_full_row(rows, width)
    first, below = rows[start], rows[start + 1 :]
    columns = _Columns(below, width, notation)
    if layout.header is False or (layout.header is None and not columns.named_by(first, file)):
        if layout.header is None and start and _heads_row_names(rows[start - 1], width):
            names = padded_header(rows[start - 1], width, rows[start:], file)
            return Top(rows[: start - 1], names, width, rows[start:], rows[start - 1].last_line)
        # Without a header, a sparse first row is data; only a line of prose is a title.
        start = next((k for k, row in enumerate(rows[:start]) if not is_prose(row, width)), start)
        return Top(rows[:start], None, width, rows[start:], rows[start].first_line - 1)
    if not below:
        raise InputError(f"{file} has column names but no rows of data.")
    if _Columns(below[1:], width, notation).headed_by(below[0]):
        raise InputError(
            f"Lines {first.first_line} and {below[0].first_line} of {file} both look like a header; if the "
            f"second holds the column names pass --skip-rows {first.last_line}, and if it holds units "
            "remove it."
        )
    return Top(rows[:start], padded_header(first, width, below, file), width, below, first.last_line)


class _Columns:
    """What the rows of data hold in each column, against which a row above them is judged."""

    def __init__(self, rows: list[Row], width: int, notation: Notation) -> None:
        self.gaps = notation.gaps | MISSING_AMONG_NUMBERS
        self.width = width
        self.values = list(zip(*(row.cells for row in rows if len(row.cells) == width), strict=True))
        self.numeric = [self._is_numeric(values) for values in self.values]

    def named_by(self, row: Row, file: str) -> bool:
        """Names are words above numbers, or above text values that do not recur."""
        if len(row.cells) != self.width or not self.values:
            return not any(split_amount(tidy(cell)) for cell in row.cells)
        words, numbers = self._above_numbers(row)
        fresh, recurring = self._above_categories(row)
        if words > numbers + recurring or not (words or numbers or recurring > fresh):
            return True
        foreign = any(cell not in values for cell, values in zip(row.cells, self.values, strict=True))
        if counts_up(row.cells) and foreign and not recurring:
            return True
        if not words and (recurring or not fresh):
            return False
        raise InputError(
            f"Line {row.first_line} of {file} ({listed(row.cells, 4)}) could be column names or a row of "
            "data; pass --header or --no-header."
        )

    def headed_by(self, row: Row) -> bool:
        """Whether this row is plainly no row of data."""
        words, numbers = self._above_numbers(row)
        return words > 1 and not numbers

    def _is_numeric(self, values: tuple[str, ...]) -> bool:
        texts = (text for text in map(tidy, values) if text.casefold() not in self.gaps)
        present = list(itertools.islice(texts, _CELLS_TO_JUDGE))
        return 2 * sum(split_amount(text) is not None for text in present) > len(present)

    def _present(self, row: Row, *, numeric: bool) -> list[tuple[str, tuple[str, ...]]]:
        columns = zip(map(tidy, row.cells), self.values, self.numeric, strict=False)
        return [
            (text, values)
            for text, values, kind in columns
            if kind == numeric and folded(text) not in self.gaps
        ]

    def _above_numbers(self, row: Row) -> tuple[int, int]:
        is_number = [split_amount(text) is not None for text, _ in self._present(row, numeric=True)]
        return is_number.count(False), is_number.count(True)

    def _above_categories(self, row: Row) -> tuple[int, int]:
        fresh = recurring = 0
        for text, values in self._present(row, numeric=False):
            seen = {folded(value) for value in set(values)}
            recurring += folded(text) in seen
            fresh += folded(text) not in seen and 2 * len(seen) <= len(values) and not seen <= self.gaps
        return fresh, recurring


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell.strip()]


def _first_full_row(rows: list[Row], width: int) -> int:
    used = {k for row in rows if len(row.cells) == width for k, cell in enumerate(row.cells) if cell.strip()}
    for position, row in enumerate(rows):
        if len(row.cells) >= width and 2 * len(_filled(row)) > len(used) and not _is_remark(row, width):
            return position
    return 0


def _is_remark(row: Row, width: int) -> bool:
    return row.cells[0].startswith("#") and len(row.cells) != width


def is_prose(row: Row, width: int) -> bool:
    """Whether this row is a remark, or words in the first cell alone."""
    opening = row.cells[0]
    return _is_remark(row, width) or (_filled(row) == [opening] and split_amount(tidy(opening)) is None)


def _heads_row_names(row: Row, width: int) -> bool:
    """A header one field short: R does not name its row names, and some exports pad only the data rows."""
    names = _filled(row)
    return len(names) == len(row.cells) == width - 1 > 1 and not any(
        split_amount(tidy(name)) for name in names
    )


def counts_up(cells: list[str]) -> bool:
    """pandas names an array's columns 0, 1, 2, and so on."""
    numbers = [text for text in map(tidy, cells) if split_amount(text)]
    return len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]


def padded_header(header: Row, width: int, data: list[Row], file: str) -> list[str]:
    """The header's names, one for each field of the rows."""
    names = header.cells
    if len(names) == width - 1:
        return ["", *names] if any(row.cells[-1].strip() for row in data) else [*names, ""]
    if len(names) < width or any(name.strip() for name in names[width:]):
        raise InputError(
            f"Line {header.first_line} of {file} names {len(names)} columns, but the rows have {width} "
            "fields; fix it, or pass --skip-rows or --separator."
        )
    return names[:width]


_HEAD_LINES = 200
_BLANK_LINE = re.compile(r"[^\S\t]*\x1a?\n?")
_EMPTY_ROW = re.compile(r'(?:[\s,;|\x1a]|"")*')


def blanked(lines: Iterable[str], layout: Layout) -> Iterator[str]:
    """Skipped and empty rows become empty lines, which keeps the numbering.

    A row of empty cells stays if it is to be predicted.
    """
    empty = _EMPTY_ROW if layout.fitted is None else _BLANK_LINE
    for number, line in enumerate(lines):
        yield "\n" if number < (layout.skip_rows or 0) or empty.fullmatch(line) else line


def unaligned(lines: Iterable[str], separator: str | None) -> Iterator[str]:
    """Where spaces part the fields, a run of them counts as one."""
    return (" ".join(line.split()) + "\n" for line in lines) if separator == " " else iter(lines)


def with_empty_rows(lines: Iterable[str], separator: str, width: int) -> Iterator[str]:
    """Rows of empty cells at the table's width. In a single column, a blank line above a row is one too."""
    empty, blanks = separator.join(['""'] * width) + "\n", 0
    for line in lines:
        if line == "\n" or (line.isspace() and separator not in line):
            blanks += 1
            continue
        yield from [empty if width == 1 else "\n"] * blanks
        blanks = 0
        yield empty if _EMPTY_ROW.fullmatch(line) and line.count(separator) != width - 1 else line


def first_lines(lines: Iterator[str]) -> list[str]:
    """Enough lines to find the layout. They are taken from `lines`."""
    head, filled = [], 0
    for line in lines:
        head.append(line)
        filled += line != "\n"
        if filled == _HEAD_LINES:
            break
    return head


def split_rows(head: Iterable[str], separator: str, file: str) -> Iterator[Row]:
    """The rows in these lines."""
    reader, line = csv.reader(unaligned(head, separator), delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if cells:
                yield Row(cells, line, reader.line_num)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {file} has a quote that is never closed, or a huge field; fix it."
        ) from error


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
        _filled_rows(rows) or rows, file, dataclasses.replace(layout, header=header), notation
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
    data = _filled_rows(below)
    width = _usual_width(data or [header])
    return Top(
        _filled_rows(rows[:start]), padded_header(header, width, data, file), width, data, header.last_line
    )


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
    width = _usual_width(_filled_rows(rows) or rows)
    names = names_by_position(width, file, fitted)
    skipped = fitted.skip_rows if layout.skip_rows is None else 0
    titles = [row for row in rows if row.last_line <= skipped]
    start = max(
        (k + 1 for k, row in enumerate(titles) if not _is_data(row, names, fitted, notation)), default=0
    )
    above = rows[start].first_line - 1 if start < len(rows) else rows[-1].last_line
    return Top(_filled_rows(rows[:start]), None, width, _filled_rows(rows[start:]), above)


def _is_data(row: Row, names: list[str], fitted: Choices, notation: Notation) -> bool:
    if (
        len(row.cells) != len(names)
        or not _filled_rows([row])
        or is_prose(row, len(names))
        or counts_up(row.cells)
    ):
        return False
    numeric = {name for name, column in fitted.features.items() if column.kind == "numbers"}
    no_numbers = notation.gaps | MISSING_AMONG_NUMBERS | {"true", "false"}
    cells = (tidy(cell) for name, cell in zip(names, row.cells, strict=True) if name in numeric)
    return all(split_amount(cell) or folded(cell) in no_numbers for cell in cells)


def _filled_rows(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(map(str.strip, row.cells))]


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
