"""When two spellings of a column name or a label mean the same thing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError, unknown_name

PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
# NFKC would narrow these too, but it also turns 10² into 102.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


class IfPresent(tuple[str, ...]):
    """Names that are meant for several tables. Each table takes those that it has."""

    def among(self, columns: Sequence[str]) -> list[str]:
        return [name for name in self if positions_of([name], columns)]


def tidy(value: Any) -> str:
    """A cell as text, without outer spaces, outer quotes or invisible characters.

    >>> tidy(" 'New   York' "), tidy(3.0)
    ('New York', '3')
    """
    if isinstance(value, float | np.floating):
        return repr(float(value) + 0.0).removesuffix(".0")
    text = " ".join(
        unicodedata.normalize("NFC", _INVISIBLE.sub("", str(value))).translate(_FULL_WIDTH).split()
    )
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].strip()
    return text


def folded(value: Any) -> str:
    """One key for all spellings that differ in case, in spaces or in how a number is written.

    >>> folded(" YES") == folded("yes"), folded("1.0") == folded(1)
    (True, True)
    """
    text = tidy(value).casefold().replace("−", "-")
    return tidy(float(text)) if len(text) < 16 and PLAIN_NUMBER.fullmatch(text) else text


def category_key(value: Any) -> str:
    """As `folded`, and also without a final full stop, which some exports put after a row's last word."""
    text = tidy(value)
    return folded(text.removesuffix(".") or text)


def find_columns(wanted: Iterable[Any], columns: Sequence[str]) -> list[str]:
    """The column that each name stands for: the one spelled so, or else the only one spelled alike."""
    exact = set(columns)
    wanted = [str(name) for name in wanted]
    if exact.issuperset(wanted):
        return wanted
    alike: dict[str, list[str]] = {}
    for column in columns:
        alike.setdefault(folded(column), []).append(column)

    def find(name: str) -> str:
        matches = [name] if name in exact else alike.get(folded(name), [])
        if not matches:
            raise unknown_name("column", name, columns)
        if len(matches) > 1:
            raise InputError(
                f"The name {name!r} fits the columns {listed(matches)}; spell one of them exactly."
            )
        return matches[0]

    return [find(name) for name in wanted]


def positions_of(wanted: Iterable[Any], columns: Sequence[str]) -> set[int]:
    """Where the columns are that any of these names could stand for."""
    keys = {folded(name) for name in wanted}
    return {position for position, column in enumerate(columns) if folded(column) in keys}


def column_names(header: Iterable[Any]) -> list[str]:
    """Distinct names: a column without one is named by its position, and a repeated one is numbered."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = ("" if cell is None else str(cell).strip()) or unnamed(position)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def unnamed(position: int) -> str:
    """The name of a column that has none, counting from 1."""
    return f"column_{position}"


def several(value: Any) -> list[Any]:
    """An option that takes nothing, one value or many, as a list."""
    if value is None:
        return []
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [item.item() if isinstance(item, np.generic) else item for item in values]


def listed(values: Sequence[Any], limit: int = 6) -> str:
    """The first few values, for a message."""
    shown = ", ".join(map(quoted, values[:limit]))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def quoted(value: Any) -> str:
    """A user's value for a message: escaped, and cut short if it is long."""
    return repr(value[:77] + "..." if isinstance(value, str) and len(value) > 80 else value)
