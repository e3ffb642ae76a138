"""The words of an ARFF line, and the header that Weka and KEEL put above the rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hqnn_jax.data.columns.names import quoted
from hqnn_jax.errors import InputError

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


def words(line: str) -> list[str]:
    """A line as Weka splits it: at commas and blanks, up to a comment. Quoted words keep their quotes.

    >>> words("1.5 'a, b',{2} % checked")
    ['1.5', "'a, b'", '{', '2', '}']
    """
    return [word for word in _WORD.findall(line) if word[0] != "%"]


def fields(line: str) -> list[str]:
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


def unquoted(word: str) -> str:
    """The text that a word stands for."""
    if not word.startswith(("'", '"')) or not re.fullmatch(_QUOTED, word):
        return word
    return _ESCAPE.sub(_unescaped, word[1:-1])


def read_header(lines: Iterator[str], file: str) -> Header:
    """Take the lines up to @data."""
    header = Header()
    for number, line in enumerate(map(str.strip, lines), start=1):
        keyword, *rest = words(line) or [""]
        after = line.partition(keyword)[2] if keyword else ""
        match keyword.casefold():
            case "@attribute":
                header.attributes.append(_attribute(rest, line, f"Line {number} of {file}"))
                header.weighted |= len(rest) > 4 and "{" in rest[2:] and rest[-3::2] == ["{", "}"]
            case "@input" | "@inputs":
                header.inputs = [unquoted(name) for name in fields(after) if name]
            case "@output" | "@outputs":
                header.outputs = [unquoted(name) for name in fields(after) if name]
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
        whole = [value for value in fields(line[opening:]) if value]
        values = [*whole, *apart] if len(whole) > 1 else [*apart, *whole]
        return Attribute(unquoted(name), "nominal", tuple(dict.fromkeys(map(unquoted, values))))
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
    pattern = unquoted(rest[0]) if kind == "date" and rest[0] != "{" else ""
    return Attribute(unquoted(name), _KINDS[kind], date_format=_date_format(pattern))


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
