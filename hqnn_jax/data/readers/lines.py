"""The lines of a text table, before they are parsed. A line that is no row becomes an empty one."""

import csv
import re
from collections.abc import Iterable, Iterator

from hqnn_jax.data.readers.layout import Layout, Row
from hqnn_jax.errors import InputError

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
