"""Weka's ARFF, dense or sparse, and KEEL's variant of it, which SciPy's reader does not accept.

The header says what each column holds, so nothing is guessed here.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import MISSING, MISSING_AMONG_NUMBERS, Declared, Notation, as_argument
from hqnn_jax.data.columns.names import PLAIN_NUMBER, column_names, folded, listed, positions_of, quoted, tidy
from hqnn_jax.data.columns.table import Choices, RawTable, check_size
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_CELLS_AT_ONCE = 20_000  # each is a Python object until its column is converted
_NEEDS_CARE = re.compile("['\"%{}]")
_GAP = "?"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = re.compile(rf"{_QUOTED}|[{{}}]|%.*|[^\x00-\x20,{{}}%]+")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_KINDS = {"numeric": "numeric", "real": "numeric", "integer": "numeric", "string": "string", "date": "date"}
_DATE_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|.")
# Java's SimpleDateFormat as strptime. A single letter stands for a run of any other length.
_DATE_CODES = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f"},
    **{"z": "%Z", "Z": "%z", "X": "%z"},
}


class Attribute(NamedTuple):
    """A column: numeric, nominal with its `values`, string, or date with its `date_format` for strptime."""

    name: str
    kind: str
    values: tuple[str, ...] = ()
    date_format: str | None = None


@dataclass
class Header:
    """`inputs` and `outputs` are KEEL's. `rest` is what follows @data on its line, the last of `length`."""

    attributes: list[Attribute] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    weighted: bool = False
    length: int = 0
    rest: str = ""


def _words(line: str) -> list[str]:
    """A line as Weka splits it: at commas and blanks, up to a comment. Quoted words keep their quotes.

    >>> _words("1.5 'a, b',{2} % checked")
    ['1.5', "'a, b'", '{', '2', '}']
    """
    return [word for word in _WORD.findall(line) if word[0] != "%"]


def _fields(line: str) -> list[str]:
    """A line split at commas alone, for the programs that write New York without quotes."""
    found, start, end = [], 0, 0
    for word in _WORD.finditer(line):
        if word[0][0] in "%{}":
            line = line[: word.start()]
            break
        if commas := line.count(",", end, word.start()):
            found += [line[start:end].strip(), *[""] * (commas - 1)]
            start = word.start()
        end = word.end()
    return [*found, line[start:end].strip(), *[""] * line.count(",", end)]


def _unquoted(word: str) -> str:
    """The text that a word stands for."""
    if not word.startswith(("'", '"')) or not re.fullmatch(_QUOTED, word):
        return word
    return _ESCAPE.sub(_unescaped, word[1:-1])


def _read_header(lines: Iterator[str], file: str) -> Header:
    """Take the lines up to @data."""
    header = Header()
    for number, line in enumerate(map(str.strip, lines), start=1):
        keyword, *rest = _words(line) or [""]
        after = line.partition(keyword)[2] if keyword else ""
        match keyword.casefold():
            case "@attribute":
                header.attributes.append(_attribute(rest, line, f"Line {number} of {file}"))
                check_size(file, columns=len(header.attributes))
                header.weighted |= (
                    len(rest) > 4
                    and "{" in rest[2:]
                    and rest[-3::2] == ["{", "}"]
                    and folded(rest[-2]) != "1"
                )
            case "@input" | "@inputs":
                header.inputs = [_unquoted(name) for name in _fields(after) if name]
            case "@output" | "@outputs":
                header.outputs = [_unquoted(name) for name in _fields(after) if name]
            case "@data" if header.attributes:
                header.length, header.rest = number, after
                return header
            case word if word not in ("", "@relation"):
                raise InputError(
                    f"Line {number} of {file} ({quoted(line)}) does not belong in an ARFF header; fix or "
                    "remove it."
                )
    raise InputError(f"{file} lacks its @attribute lines or the @data line after them; it may be cut short.")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)


def _attribute(parts: list[str], line: str, place: str) -> Attribute:
    name, kind, *rest = [*parts, "", ""]
    kind = kind.casefold().partition("[")[0]  # KEEL adds the range
    if kind == "{" and "}" in rest:
        apart = rest[: rest.index("}")]
        opening = next(word.end() for word in _WORD.finditer(line) if word[0] == "{")
        whole = [value for value in _fields(line[opening:]) if value]
        values = [*whole, *apart] if len(whole) > 1 else [*apart, *whole]
        return Attribute(_unquoted(name), "nominal", tuple(dict.fromkeys(map(_unquoted, values))))
    if kind == "relational":
        raise InputError(
            f"{place} declares a relational attribute, a table inside each cell; flatten it first, as "
            "Weka's MultiInstanceToPropositional filter does."
        )
    if kind not in _KINDS:
        raise InputError(
            f"{place} ({quoted(line)}) is not a numeric, nominal, string or date attribute; "
            "fix it, and quote a name that has spaces."
        )
    pattern = _unquoted(rest[0]) if kind == "date" and rest[0] != "{" else ""
    return Attribute(_unquoted(name), _KINDS[kind], date_format=_date_format(pattern))


def _date_format(pattern: str) -> str | None:
    """None for dates that run from the year down, which need no format, and for the rarest letters."""
    if re.fullmatch(r"(yyyy(\W?MM(\W?dd.*)?)?)?", pattern):
        return None
    codes = [
        _DATE_CODES.get(part[0], _DATE_CODES.get(part[1]))
        if part[1]
        else part[0].strip("'").replace("%", "%%")
        for part in _DATE_PART.finditer(pattern)
    ]
    return None if None in codes else "".join(map(str, codes))


def read_arff(
    lines: Iterable[str],
    n_lines: int,
    file: str,
    notation: Notation,
    as_text: list[str],
    fitted: Choices | None,
) -> RawTable:
    """The table in these lines. Nominal and string attributes are categories; KEEL's output is the target."""
    lines = iter(lines)
    header = _read_header(lines, file)
    check_size(file, rows=n_lines - header.length, columns=len(header.attributes))
    names = column_names(attribute.name for attribute in header.attributes)
    worded = positions_of(as_text, names)
    columns = [_Column(a, file, notation, as_text=k in worded) for k, a in enumerate(header.attributes)]
    rows = _Rows(header, file)
    numbered = rows.read(itertools.chain([header.rest], lines))
    while batch := list(itertools.islice(numbered, max(200, _CELLS_AT_ONCE // len(names)))):
        line_numbers, cells = zip(*batch, strict=True)
        for column, part in zip(columns, zip(*cells, strict=True), strict=True):
            column.extend(part, line_numbers)
    if not columns[0].parts:
        raise InputError(f"{file} has column names but no rows of data.")
    named = dict(zip(names, columns, strict=True))
    target, left_out = header.outputs[-1] if header.outputs else None, _not_inputs(header, names, file)
    notes = [
        Finding(
            "NOT_AN_INPUT",
            "info",
            f"Column {name!r} is no input in the file's header, and so no feature.",
            value=name,
        )
        for name in left_out
        if folded(name) != folded(target)
    ]
    if header.weighted or len(rows.weights) > 1:
        message = (
            f"{file} gives weights to its {'attributes' if header.weighted else 'rows'}, and no fit or "
            "score here can use them; remove the weights, or repeat each row by its weight."
        )
        # Rows to predict need no weights; a test file, whose target is read, does.
        notes.append(Finding("WEIGHTS", "error", message, value=fitted and (fitted.target or "")))
    if rows.n_texts_omitted:
        message = f"Sparse rows leave out {rows.n_texts_omitted:,} strings or dates, which are read as gaps."
        notes.append(Finding("SPARSE_GAPS", "warning", message, value=rows.n_texts_omitted))
    return RawTable(
        pd.DataFrame({name: column.cells() for name, column in named.items()}, copy=False),
        target=target,
        not_features=left_out,
        notes=notes,
        declared={name: declared for name, column in named.items() if (declared := column.declared())},
        date_formats={name: form for name, c in named.items() if (form := c.attribute.date_format)},
    )


class _Rows:
    """Splits the lines of data into one word for each attribute, and counts what a table cannot hold."""

    def __init__(self, header: Header, file: str) -> None:
        self.header, self.file = header, file
        self.width = len(header.attributes)
        self.omitted = [_omitted(attribute) for attribute in header.attributes]
        self.texts = {k for k, word in enumerate(self.omitted) if word == _GAP}
        self.weights: set[float] = set()
        self.n_texts_omitted = 0

    def read(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(lines, start=self.header.length):
            cells = line.split(",")
            if len(cells) == self.width > 1 and not _NEEDS_CARE.search(line) and line.strip(", \t\n"):
                self.weights.add(1.0)
                yield number, cells
            elif found := _words(line):
                place = f"Line {number} of {self.file}"
                found = self._unweighted(found, place)
                yield (
                    number,
                    self._sparse(found, place) if found[0] == "{" else self._dense(found, line, place),
                )

    def _unweighted(self, found: list[str], place: str) -> list[str]:
        if len(found) < 4 or found[-3::2] != ["{", "}"]:
            self.weights.add(1.0)
            return found
        if not PLAIN_NUMBER.fullmatch(found[-2]):
            raise InputError(
                f"{place} ends with the weight {quoted(found[-2])}, which is not a number; fix it."
            )
        self.weights.add(float(found[-2]))
        return found[:-3]

    def _dense(self, found: list[str], line: str, place: str) -> list[str]:
        if "{" in found or "}" in found:
            raise InputError(f"{place} has a brace inside a value; put that value in quotes.")
        if len(found) == self.width:
            return found
        cells = _fields(line)
        if len(cells) > self.width and not any(cells[self.width :]):
            cells = cells[: self.width]
        if len(cells) != self.width:
            raise InputError(
                f"{place} has {len(found)} field{'s' * (len(found) > 1)} ({listed(found, 3)}) where the "
                f"header declares {self.width}; write ? for a gap, and quote a value that has a space, a "
                "comma or a % sign."
            )
        return cells

    def _sparse(self, found: list[str], place: str) -> list[str]:
        indices, values = found[1:-1:2], found[2:-1:2]
        given = {int(k): value for k, value in zip(indices, values, strict=False) if k.isdecimal()}
        if found[-1] != "}" or len(given) != len(indices) or max(given, default=0) >= self.width:
            raise InputError(
                f"{place} is not a sparse row of {self.width} attributes; write it like {{0 1.5, 2 'a b'}}, "
                f"with each index from 0 to {self.width - 1} at most once."
            )
        self.n_texts_omitted += len(self.texts.difference(given))
        cells = self.omitted.copy()
        for index, value in given.items():
            cells[index] = value
        return cells


class _Column:
    """One attribute's words as numbers or as codes of texts, checked against its declaration."""

    def __init__(self, attribute: Attribute, file: str, notation: Notation, *, as_text: bool) -> None:
        self.attribute, self.file, self.notation = attribute, file, notation
        self.numeric = attribute.kind == "numeric" and not as_text
        self.values = set(attribute.values)
        self.codes: dict[str, int] = {}
        self.parts: list[np.ndarray] = []

    def extend(self, cells: Sequence[str], line_numbers: Sequence[int]) -> None:
        if self.numeric and "_" not in "".join(cells):  # Python would read 18_25 as 1825
            with suppress(ValueError):
                self.parts.append(
                    np.array([np.nan if cell.strip() == _GAP else float(cell) for cell in cells])
                )
                return
        convert = self._number if self.numeric else self._code
        first_lines = dict(zip(reversed(cells), reversed(line_numbers), strict=True))
        meaning = {cell: convert(cell.strip(), first_lines[cell]) for cell in dict.fromkeys(cells)}
        self.parts.append(np.array([meaning[cell] for cell in cells]))

    def cells(self) -> np.ndarray | pd.Categorical:
        values = np.concatenate(self.parts)
        if self.numeric:
            return values
        return pd.Categorical.from_codes(values, pd.Index(list(self.codes), dtype=object))

    def declared(self) -> Declared | None:
        """Texts are tidied as in any file, unless that would join two of them or make one a gap."""
        if self.attribute.kind in ("numeric", "date"):
            return None
        tidied = {text: tidy(text) for text in (*self.attribute.values, *self.codes)}
        counts = Counter(tidied.values())
        exact = (text for text, plain in tidied.items() if counts[plain] > 1 or plain.casefold() in MISSING)
        return Declared("categories", tuple(exact))

    def _number(self, word: str, line: int) -> float:
        text = _unquoted(word).strip()
        if "_" not in text:
            with suppress(ValueError):
                return float(text)
        if folded(text) in self.notation.gaps | MISSING_AMONG_NUMBERS:
            return np.nan
        raise self._undeclared(text, line, "is declared numeric; write a number there")

    def _code(self, word: str, line: int) -> int:
        text, kind = _unquoted(word), self.attribute.kind
        if word in (_GAP, "") or (word == "<null>" and text not in self.values):
            return -1
        if kind == "nominal" and text not in self.values:
            if folded(text) in self.notation.gaps:
                return -1
            declared = listed(self.attribute.values)
            raise self._undeclared(text, line, f"declares only {declared}; correct it or declare it")
        return self.codes.setdefault(text, len(self.codes))

    def _undeclared(self, text: str, line: int, cause: str) -> InputError:
        return InputError(
            f"Line {line} of {self.file} holds {quoted(text)}, but {self.attribute.name!r} {cause}, or pass "
            f"--missing {as_argument(text)} if it marks a gap."
        )


def _omitted(attribute: Attribute) -> str:
    """The word that a sparse row means by leaving an attribute out."""
    if attribute.values:
        return "'" + re.sub(r"['\\]", r"\\\g<0>", attribute.values[0]) + "'"
    return "0" if attribute.kind == "numeric" else _GAP


def _not_inputs(header: Header, names: list[str], file: str) -> list[str]:
    """The columns that KEEL's header rules out as features."""
    inputs, outputs = ({folded(name) for name in role} for role in (header.inputs, header.outputs))
    if unknown := sorted((inputs | outputs).difference(map(folded, names))):
        raise InputError(
            f"{file} lists {listed(unknown)} under @inputs or @outputs, but has no such attribute."
        )
    ruled_out = outputs | (set(map(folded, names)) - inputs if inputs and outputs else set())
    return [name for name in names if folded(name) in ruled_out]
