"""Weka's ARFF, dense or sparse, and KEEL's variant of it, which SciPy's reader does not accept."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from hqnn_jax.data.cells import Notation
from hqnn_jax.data.names import column_names, positions_of, quoted
from hqnn_jax.data.readers.engine import read_rows, workspace
from hqnn_jax.data.table import Table
from hqnn_jax.errors import InputError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_KINDS = ("numeric", "real", "integer", "string", "date")


class _Attribute(NamedTuple):
    name: str
    nominal: bool
    omitted: str  # what a sparse row means by leaving it out


def is_arff(head: list[str]) -> bool:
    """Whether these first lines, comments aside, open an ARFF or KEEL header."""
    first = next((line for line in map(str.strip, head) if line and not line.startswith("%")), "")
    return first.casefold().startswith(("@relation", "@attribute"))


def read_arff(lines: Iterable[str], file: str, notation: Notation, as_text: list[str]) -> Table:
    """The table in these lines. Nominal attributes are categories, and KEEL's output is the target."""
    lines = iter(lines)
    attributes, target, length = _header(lines, file)
    names = column_names(attribute.name for attribute in attributes)
    nominal = [name for name, attribute in zip(names, attributes, strict=True) if attribute.nominal]
    with workspace() as space:
        columns = read_rows(
            space,
            itertools.chain(["\n"] * length, _as_csv(lines, attributes, file, first=length + 1)),
            file,
            separator=",",
            width=len(names),
            notation=notation,
            as_text=positions_of([*nominal, *as_text], names),
        )
    if not len(columns[0]):
        raise InputError(f"{file} has column names but no rows of data.")
    return Table(pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False), nominal, target)


def _header(lines: Iterator[str], file: str) -> tuple[list[_Attribute], str | None, int]:
    attributes, target = [], None
    for number, line in enumerate(map(str.strip, lines), start=1):
        keyword, _, rest = " ".join(line.split()).partition(" ")
        match keyword.casefold():
            case "@attribute":
                attributes.append(_attribute(line, f"Line {number} of {file}"))
            case "@output" | "@outputs":
                target = _fields(rest)[-1]
            case "@data" if attributes:
                return attributes, target, number
            case word if word not in ("", "@relation", "@input", "@inputs") and not word.startswith("%"):
                raise InputError(
                    f"Line {number} of {file} ({quoted(line)}) does not belong in an ARFF header; mend or "
                    "remove it."
                )
    raise InputError(f"{file} lacks its @attribute lines or the @data line after them; it may be cut short.")


def _attribute(line: str, place: str) -> _Attribute:
    parts = _ATTRIBUTE.match(line)
    if parts is None or not (parts[2].startswith("{") or parts[2].casefold() in _KINDS):
        raise InputError(
            f"{place} ({quoted(line)}) is not a numeric, nominal, string or date attribute; "
            "mend it, and quote a name that has spaces."
        )
    nominal = parts[2].startswith("{")
    return _Attribute(_unquoted(parts[1]), nominal, _fields(parts[2][1:-1])[0] if nominal else "0")


def _as_csv(lines: Iterator[str], attributes: list[_Attribute], file: str, *, first: int) -> Iterator[str]:
    for number, line in enumerate(map(str.strip, lines), start=first):
        if line.startswith("%") or not line.strip(", \t"):
            yield "\n"
        elif line.startswith("{") or "'" in line or '"' in line:
            cells = (
                _expanded(line, attributes, f"Line {number} of {file}") if line[0] == "{" else _fields(line)
            )
            yield ",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"
        else:
            yield (line if "," in line else line.replace("\t", ",")) + "\n"


def _expanded(line: str, attributes: list[_Attribute], place: str) -> list[str]:
    cells = [attribute.omitted for attribute in attributes]
    for entry in filter(None, map(str.strip, _FIELD.findall(line[1:-1]))):
        index, *value = entry.split(maxsplit=1)
        if not (line.endswith("}") and value and index.isdecimal() and int(index) < len(cells)):
            raise InputError(
                f"{place} is not a sparse row of {len(cells)} attributes at {quoted(entry)}; mend it."
            )
        cells[int(index)] = _unquoted(value[0])
    return cells


def _fields(text: str) -> list[str]:
    return [_unquoted(field.strip()) for field in _FIELD.findall(" " + text)]


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text
