"""Finding a table's file, unpacking it, and handing it to the reader of its format."""

import bz2
import codecs
import dataclasses
import difflib
import gzip
import hashlib
import io
import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pandas as pd
import webencodings

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import listed, positions_of
from hqnn_jax.data.columns.table import LIMITS, RawTable, check_size
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# zipfile unpacks the other methods without a bound on each piece.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq", ".parq")
_UNSUPPORTED = re.compile(r"\.(xls|xlsb|ods|numbers|jsonl?|feather|np[yz]|pkl|h5|mat|sav|dta|zst|7z|tar|tgz)")
# How the files begin that people give the suffix of a text table.
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls); save it as .xlsx or CSV",
    b"PK\x03\x04": "an Excel workbook or a zip archive; give it the suffix .xlsx or .zip",
    b"PAR1\x15": "a Parquet file; give it the suffix .parquet",
    b"\x1f\x8b": "packed with gzip; add the suffix .gz",
    b"%PDF-": "a PDF document; save the table as CSV",
    **dict.fromkeys(
        [b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"], "a web page or XML; save the table as CSV"
    ),
}
_LIBSVM_ROW = re.compile(r"\s*[-+.\deE]+(?:\s+(?:\d+|qid):[-+.\w]+)*+\s*(?:#.*\s*)?")
_LINES_TO_TELL_LIBSVM = 5


def find_file(source: str | os.PathLike[str], *, built_in: Iterable[str] = ()) -> Path:
    """The absolute path of an existing file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Expected a path, not a {type(source).__name__}; arrays and frames go to as_dataset."
        )
    text, names = os.fspath(source), list(built_in)
    path = Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on "~name")
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        return path
    if os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{text!r} is a folder or a pipe; name a file that holds the table.")
    if nearest := difflib.get_close_matches(text.casefold(), names, n=1, cutoff=0.75):
        remedy = f"did you mean the built-in {nearest[0]!r}?"
    elif names and not path.suffix and path.name == text:
        remedy = f"check the path, or name a built-in dataset: {', '.join(names)}."
    else:
        remedy = "check the path."
    raise InputError(f"There is no file {text!r}; {remedy}")


def table_name(path: Path) -> str:
    """The file's name without its suffixes of format and compression."""
    return Path(path.stem).stem if path.suffix.lower() in (*_DECOMPRESSORS, ".zip") else path.stem


def file_sha256(path: Path) -> str:
    """The hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file(
    path: Path,
    layout: Layout,
    notation: Notation,
    *,
    as_text: list[str],
    only: Sequence[str] = (),
    unused: Sequence[str] = (),
) -> RawTable:
    """The raw cells of a file in any supported format, with its decimal mark in `found`.

    The columns in `as_text` stay text. The mark is told from all columns, or `only` some, but the `unused`.
    """
    file = repr(path.name)
    try:
        with _unpacked(path, file) as (plain, suffix):
            table = _read(plain, suffix, file, layout, notation, as_text)
            names = list(table.cells.columns)
            telling = positions_of(only or names, names) - positions_of(unused, names)
            table = table.with_decimal([names[k] for k in sorted(telling)], notation, layout.fitted)
            if table.found.decimal == "," != notation.decimal and table.found.header is not None:
                # The reader took each point for a decimal point.
                again = _read(
                    plain, suffix, file, layout, dataclasses.replace(notation, decimal=","), as_text
                )
                notes = [*again.notes, *(note for note in table.notes if note.code == "DECIMAL_MARK")]
                return dataclasses.replace(again, notes=notes, found=table.found)
            return table
    except UnicodeError as error:
        raise InputError(
            f"{file} is not {layout.encoding or layout.known.encoding or 'UTF-8'} text; name its encoding, "
            "such as --encoding cp1252 (Windows), or if it is not text give it the suffix of its format."
        ) from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} is cut short or not a {path.suffix} archive; fetch or pack it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error


def refuse_options(kind: str, **options: Any) -> None:
    """Raise if any of these options was given."""
    for name, value in options.items():
        if value is not None:
            flag = "no-header" if value is False else name.replace("_", "-")
            raise InputError(f"--{flag} has no effect on {kind}; leave it out.")


def copy_within_limit(source: IO[bytes], destination: Path, file: str) -> None:
    """Copy a stream that may unpack to any size."""
    with destination.open("wb") as copy:
        for chunk in _chunks(source):
            check_size(file, n_bytes=copy.tell() + len(chunk))
            copy.write(chunk)


def _chunks(source: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: source.read(1 << 20), b"")


def _read(
    path: Path, suffix: str, file: str, layout: Layout, notation: Notation, as_text: list[str]
) -> RawTable:
    # The readers are imported here since a built-in dataset or an array needs neither DuckDB nor openpyxl.
    if _UNSUPPORTED.fullmatch(suffix):
        raise InputError(f"{file} is a {suffix} file, which is not read; save it as CSV, Parquet or .xlsx.")
    if suffix in _WORKBOOKS:
        from hqnn_jax.data.readers.excel import read_excel

        refuse_options(f"the Excel workbook {file}", separator=layout.separator, encoding=layout.encoding)
        return read_excel(path, file, layout, notation, as_text)
    refuse_options(f"{file}, which is no Excel workbook", sheet=layout.sheet)
    of_delimited = {"separator": layout.separator, "header": layout.header, "skip_rows": layout.skip_rows}
    if suffix in _PARQUET:
        from hqnn_jax.data.readers.engine import read_parquet

        refuse_options(f"the Parquet file {file}", **of_delimited, encoding=layout.encoding)
        return read_parquet(path, file)
    from hqnn_jax.data.readers.arff import read_arff
    from hqnn_jax.data.readers.delimited import read_delimited

    encoding = layout.encoding or layout.known.encoding
    with _text(path, file, encoding) as (text, n_lines):
        filled = (line for line in map(str.strip, text) if line and not line.startswith(("%", "#")))
        head = [line for _, line in zip(range(_LINES_TO_TELL_LIBSVM), filled, strict=False)]
        text.seek(0)
        if suffix == ".arff" or "".join(head[:1]).casefold().startswith(("@relation", "@attribute")):
            refuse_options(f"the ARFF file {file}", **of_delimited, decimal=notation.decimal)
            table = read_arff(text, n_lines, file, notation, as_text, layout.fitted)
        elif all(map(_LIBSVM_ROW.fullmatch, head)) and any(":" in line for line in head):
            refuse_options(f"the LIBSVM file {file}", **of_delimited, decimal=notation.decimal)
            table = _read_libsvm(text, file, layout)
        else:
            table = read_delimited(text, n_lines, file, layout, notation, as_text)
    return dataclasses.replace(table, found=dataclasses.replace(table.found, encoding=encoding))


@contextmanager
def _text(path: Path, file: str, encoding: str | None) -> Iterator[tuple[io.TextIOWrapper, int]]:
    """The file as text, and the number of its filled lines."""
    with path.open("rb") as stream, io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8") as text:
        if kind := next((kind for start, kind in _NOT_TEXT.items() if stream.peek().startswith(start)), None):
            raise InputError(f"{file} is {kind}.")
        codec = codecs.lookup(encoding or "utf-8")
        parts, _ = webencodings.iter_decode(
            _chunks(stream), webencodings.Encoding(codec.name, codec), "strict"
        )
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        text.buffer.writelines(line_ends.decode(part).encode() for part in parts)
        text.seek(0)
        n_filled, most_rows, longest = 0, LIMITS["rows"] + 1, LIMITS["characters in a line"]
        for number, line in enumerate(iter(lambda: text.readline(longest + 1), "")):
            if number >= most_rows or len(line) > longest:
                check_size(file, rows=number, line=len(line))
            if not number and line.count("\0") > len(line) // 4:
                raise UnicodeError
            n_filled += line != "\n"
        text.seek(0)
        yield text, n_filled


def _read_libsvm(text: io.TextIOWrapper, file: str, layout: Layout) -> RawTable:
    """Columns are named by their index as it is written, so they agree between two files."""
    from sklearn.datasets import load_svmlight_file

    check_size(file, cells=sum(line.count(":") for line in text))
    text.seek(0)
    try:
        X, y, queries = load_svmlight_file(text.buffer, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{file} is a LIBSVM file with a broken line ({str(error)[:80]}); fix it."
        ) from error
    first = int(X.indices.min(initial=1) > 0)
    names = [f"feature_{index}" for index in range(first, min(X.shape[1], LIMITS["columns"] + 2))]
    # A file ends at its last index that is not zero, which may be before the model's.
    absent = {name for name in layout.known.features if name.startswith("feature_")}.difference(names)
    check_size(file, rows=len(y), columns=len(names) + len(absent) + 1)
    cells = pd.DataFrame(X[:, first:].toarray(), columns=names, copy=False)
    cells = cells.reindex(columns=[*names, *sorted(absent)], fill_value=0.0)
    others = pd.DataFrame({"label": y} | ({"query_id": queries} if len(queries) == len(y) else {}))
    return RawTable(pd.concat([others, cells], axis=1), target="label")


@contextmanager
def _unpacked(path: Path, file: str) -> Iterator[tuple[Path, str]]:
    check_size(file, n_bytes=path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix not in (*_DECOMPRESSORS, ".zip"):
        yield path, suffix
        return
    with tempfile.TemporaryDirectory(prefix="hqnn-jax-") as folder, ExitStack() as opened:
        if suffix == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(path))
            inner = _only_member(archive, file)
            packed = archive.open(inner)
        else:
            inner, packed = path.stem, _DECOMPRESSORS[suffix](path)
        copy_within_limit(opened.enter_context(packed), Path(folder, "table"), file)
        yield Path(folder, "table"), PurePosixPath(inner).suffix.lower()


def _only_member(archive: zipfile.ZipFile, file: str) -> str:
    members = [
        m for m in archive.infolist() if not m.is_dir() and not PurePosixPath(m.filename).name.startswith(".")
    ]
    if len(members) != 1:
        held = (
            f"{len(members)} files ({listed([member.filename for member in members])})"
            if members
            else "no file"
        )
        raise InputError(f"{file} holds {held}; unpack it and name the one with the table.")
    if members[0].flag_bits & 1 or members[0].compress_type not in _ZIP_METHODS:
        raise InputError(f"{file} is locked by a password, or packed by a rare method; unpack it first.")
    check_size(file, n_bytes=members[0].file_size)
    return members[0].filename
