"""The layout of a text table: its separator, where it starts, and whether its first row holds names."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hqnn_jax.data.columns.cells import MISSING_AMONG_NUMBERS, Notation, split_amount
from hqnn_jax.data.columns.names import column_names, folded, listed, quoted, tidy, unnamed
from hqnn_jax.data.columns.table import Choices, check_size
from hqnn_jax.errors import InputError, check_count

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_RIVALS_OF_THE_COMMA = {";": "semicolon", "\t": "tab", "|": "'|'"}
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
            raise InputError(f"Unknown encoding {self.encoding!r}; try 'utf-8' or 'cp1252'.") from None

    @property
    def known(self) -> Choices:
        """What the training table tells of this one, which may be nothing."""
        return self.fitted or Choices()

    @property
    def delimiter(self) -> str | None:
        """The separator as a character."""
        return None if self.separator is None else _SEPARATOR_NAMES.get(self.separator, self.separator)


class Row(NamedTuple):
    """A row that is not empty, with its first and last line in the file, counted from 1."""

    cells: list[str]
    first_line: int
    last_line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class Top(NamedTuple):
    """The first rows of a file, told apart. `names` has one entry, perhaps empty, for each field of a row."""

    separator: str
    titles: list[Row]
    header: Row | None
    names: list[str]
    data: list[Row]

    @property
    def above(self) -> int:
        """The lines above the data."""
        last = self.header or (self.titles[-1] if self.titles else None)
        return last.last_line if last else 0


def find_top(head: list[str], file: str, layout: Layout, notation: Notation, sniff: Callable[[], str]) -> Top:
    """Tell titles, header and data apart in the first lines of a file, or stop where that is ambiguous.

    What a model knows of its columns is evidence like any other, and makes a single row enough.
    """
    separator, rows = _split(head, file, layout, sniff)
    rows = [row for row in rows if row.filled] or rows
    start = _header_position(rows, file, layout, notation)
    if start is None:
        width = _usual_width(rows)
        names = _names_by_position(width, file, layout.known)
        titles = list(itertools.takewhile(lambda row: _is_title(row, names, layout, notation), rows[:-1]))
        return Top(separator, titles, None, names, rows[len(titles) :])
    header, data = rows[start], rows[start + 1 :]
    names = _padded(header, _usual_width([header, *data]), data, file)
    return Top(separator, rows[:start], header, names, data)


def unaligned(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Where spaces part the fields, a run of them counts as one."""
    return (" ".join(line.split()) + "\n" for line in lines) if separator == " " else iter(lines)


def _split(head: list[str], file: str, layout: Layout, sniff: Callable[[], str]) -> tuple[str, list[Row]]:
    """The separator, and the rows that it gives."""
    if layout.delimiter:
        return layout.delimiter, _rows(head, layout.delimiter, file)
    known = layout.known
    for separator in filter(None, (known.separator, ",", *_RIVALS_OF_THE_COMMA) if known.features else ()):
        with suppress(InputError):  # under a wrong separator, a whole line may be one huge field
            if any(_holds_names(row, known) for row in _rows(head, separator, file)):
                return separator, _rows(head, separator, file)
    if known.separator and _usual_width(rows := _rows(head, known.separator, file)) >= len(known.features):
        return known.separator, rows
    check_size(file, columns=max(line.count(mark) for line in head for mark in (",", *_RIVALS_OF_THE_COMMA)))
    rows = _rows(head, separator := sniff(), file)
    body = rows[len(rows) // 2 :]  # below any title
    if _usual_width(rows) == 1 and not all(split_amount(tidy(row.cells[0])) for row in body[:1]):
        remedy = "name the character between its fields with --separator, such as --separator space"
        if separator in body[0].cells[0]:
            remedy = "remove the quotes around whole lines"
        cell = f"{quoted(body[0].cells[0])} on line {body[0].first_line}"
        raise InputError(f"{file} reads as a single column ({cell}); {remedy}.")
    for rival, name in _RIVALS_OF_THE_COMMA.items() if separator == "," else ():
        width = _usual_width(rows)
        counts = {"".join(row.cells).rstrip().count(rival) for row in rows if len(row.cells) == width}
        if len(counts) == 1 and counts != {0}:
            others = _rows(head, rival, file)
            if all(
                split_amount(tidy(c)) for row in others[len(others) // 2 :] for c in row.cells if "," in c
            ):
                return rival, others  # every comma is inside a number
            raise InputError(
                f"The rows of {file} split evenly at both ',' and {rival!r}; pass --separator {name} or "
                "--separator comma."
            )
    return separator, rows


def _rows(head: list[str], separator: str, file: str) -> list[Row]:
    reader = csv.reader(unaligned(head, separator), delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            check_size(file, columns=len(cells))
            rows += [Row(cells, line, reader.line_num)] if cells else []
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {file} has a quote that is never closed, or a huge field; fix it."
        ) from error
    return rows


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _header_position(rows: list[Row], file: str, layout: Layout, notation: Notation) -> int | None:
    """Which row holds the names, if any does."""
    known = layout.known
    if layout.header is False:
        return None
    if (named := next((k for k, row in enumerate(rows) if _holds_names(row, known)), None)) is not None:
        return named
    header = known.header if layout.header is None else layout.header
    if header is False:
        return None
    if known.columns and layout.header is None:
        cells = {folded(name) for row in rows for name in column_names(row.cells)}
        if cells.isdisjoint(map(folded, known.features)):
            raise InputError(
                f"No line at the top of {file} names the model's columns "
                f"({listed(list(known.features), 3)}); add a header, or pass --no-header if the columns "
                "are in the training table's order."
            )
    width = _usual_width(rows)
    start = 0 if layout.skip_rows is not None else _first_full_row(rows, width)
    first, below = rows[start], rows[start + 1 :]
    if header is None and not _Columns(below, width, notation).named_by(first, file):
        return start - 1 if start and _heads_row_names(rows[start - 1], width) else None
    if below and _Columns(below[1:], width, notation).headed_by(below[0]):
        raise InputError(
            f"Lines {first.first_line} and {below[0].first_line} of {file} both look like a header; if the "
            f"second holds the column names pass --skip-rows {first.last_line}, and if it holds units "
            "remove it."
        )
    return start


def _holds_names(row: Row, known: Choices) -> bool:
    # R leaves the row names' column out of the header, so a header may be one field short.
    if not known.features or len(row.cells) + 1 < len(known.features):
        return False
    wanted = set(map(folded, known.features))
    spellings = (set(map(folded, column_names(cells))) for cells in (row.cells, ["", *row.cells]))
    return not wanted.isdisjoint(map(folded, row.cells)) and any(wanted <= names for names in spellings)


def _names_by_position(width: int, file: str, known: Choices) -> list[str]:
    """Without a header, the columns are the training table's: all, all but the target, or the features."""
    unlabelled = [name for name in known.columns if name != known.target]
    for names in (list(known.columns), unlabelled, list(known.features)) if known.columns else ():
        if len(names) == width:
            return names
    if known.columns and not known.features.keys() <= set(map(unnamed, range(1, width + 1))):
        raise InputError(
            f"{file} has {width} columns and no header, but the model was fitted on {len(known.columns)}; "
            "give the same columns in the same order, with or without the target."
        )
    return [""] * width


def _is_title(row: Row, names: list[str], layout: Layout, notation: Notation) -> bool:
    """Without a header a sparse first row is data. Only prose is not, and what the training file skipped."""
    if layout.skip_rows is not None:
        return False
    known, fits = layout.known, len(row.cells) == len(names)
    numeric = {name for name, column in known.features.items() if column.kind == "numbers"}
    no_words = notation.gaps | MISSING_AMONG_NUMBERS | {"true", "false"}
    cells = (tidy(cell) for name, cell in zip(names, row.cells, strict=False) if name in numeric)
    misfits = not fits or not all(split_amount(cell) or folded(cell) in no_words for cell in cells)
    opening = row.cells[0]
    is_prose = _is_remark(row, len(names)) or (row.filled == [opening] and not split_amount(tidy(opening)))
    if row.last_line <= known.skip_rows:
        return is_prose or misfits or _counts_up(row.cells)
    # A row to predict may hold nothing but its first category.
    return is_prose and (misfits or (not known.columns and len(names) > 1))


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
        if _counts_up(row.cells) and foreign and not recurring:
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


def _first_full_row(rows: list[Row], width: int) -> int:
    used = {k for row in rows if len(row.cells) == width for k, cell in enumerate(row.cells) if cell.strip()}
    for position, row in enumerate(rows):
        if len(row.cells) >= width and 2 * len(row.filled) > len(used) and not _is_remark(row, width):
            return position
    return 0


def _is_remark(row: Row, width: int) -> bool:
    return row.cells[0].startswith("#") and len(row.cells) != width


def _heads_row_names(row: Row, width: int) -> bool:
    """A header one field short: R does not name its row names, and some exports pad only the data rows."""
    is_short = len(row.filled) == len(row.cells) == width - 1 > 1
    return is_short and not any(split_amount(tidy(name)) for name in row.cells)


def _counts_up(cells: list[str]) -> bool:
    """pandas names an array's columns 0, 1, 2, and so on."""
    numbers = [text for text in map(tidy, cells) if split_amount(text)]
    return len(numbers) > 2 and numbers == [str(k) for k in range(len(numbers))]


def _padded(header: Row, width: int, data: list[Row], file: str) -> list[str]:
    names = header.cells
    if len(names) == width - 1:
        return ["", *names] if any(row.cells[-1].strip() for row in data) else [*names, ""]
    if len(names) < width or any(name.strip() for name in names[width:]):
        raise InputError(
            f"Line {header.first_line} of {file} names {len(names)} columns, but the rows have {width} "
            "fields; fix it, or pass --skip-rows or --separator."
        )
    return names[:width]
