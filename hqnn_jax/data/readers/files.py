"""Finding a table's file, unpacking it, and handing it to the reader of its format."""

import bz2
import dataclasses
import difflib
import gzip
import hashlib
import itertools
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import listed
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq", ".parq")
_UNSUPPORTED = re.compile(r"\.(xls|xlsb|ods|numbers|jsonl?|feather|np[yz]|pkl|h5|mat|sav|dta|zst|7z|tar|tgz)")
_LONGEST_PREAMBLE = 2000  # lines of comments above an ARFF header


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


def read_file(path: Path, layout: Layout, notation: Notation, *, as_text: list[str]) -> RawTable:
    """The raw cells of a file in any supported format, which its suffix tells."""
    file = repr(path.name)
    try:
        with _unpacked(path, file) as (plain, suffix):
            return _read(plain, suffix, file, layout, notation, as_text)
    except UnicodeError as error:
        raise _not_text(file, layout) from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} is cut short or not a {path.suffix} archive; fetch or pack it again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error


def _read(
    path: Path, suffix: str, file: str, layout: Layout, notation: Notation, as_text: list[str]
) -> RawTable:
    # The readers are imported here since a built-in dataset or an array needs neither DuckDB nor openpyxl.
    if _UNSUPPORTED.fullmatch(suffix):
        raise InputError(f"{file} is a {suffix} file, which is not read; save it as CSV, Parquet or .xlsx.")
    if suffix in _WORKBOOKS:
        from hqnn_jax.data.readers.excel import read_excel

        table = read_excel(path, file, layout, notation, as_text)
        # Only a sheet that was asked for is a choice; otherwise there was just one with a table.
        table = _noting(
            table, separator=None, sheet=table.found.sheet if layout.sheet or layout.fitted else None
        )
        return _noting_unused(table, layout, "an Excel workbook", ["separator", "encoding"])
    if layout.sheet is not None:
        raise InputError(f"--sheet goes with an Excel workbook, and {file} is not one; leave it out.")
    if suffix in _PARQUET:
        from hqnn_jax.data.readers.engine import read_parquet

        unused = ["separator", "encoding", "header", "skip_rows"]
        return _noting_unused(read_parquet(path, file), layout, "a Parquet file", unused)
    from hqnn_jax.data.readers.arff import is_arff, read_arff
    from hqnn_jax.data.readers.delimited import read_delimited

    with path.open(encoding=layout.text_encoding or "utf-8") as stream:
        head = [stream.readline().removeprefix("\ufeff"), *itertools.islice(stream, _LONGEST_PREAMBLE)]
        if head[0].count("\0") > len(head[0]) // 4:
            raise _not_text(file, layout)
        lines = itertools.chain(head, stream)
        if suffix == ".arff" or is_arff(head):
            table = read_arff(lines, file, notation, as_text)
            table = _noting_unused(table, layout, "an ARFF file", ["separator", "header", "skip_rows"])
        else:
            table = read_delimited(lines, file, layout, notation, as_text)
    return _noting(table, encoding=layout.text_encoding)


def _noting(table: RawTable, **found: Any) -> RawTable:
    return dataclasses.replace(table, found=dataclasses.replace(table.found, **found))


def _noting_unused(table: RawTable, layout: Layout, kind: str, options: list[str]) -> RawTable:
    """A warning and no refusal, since a record may hold such an option and must still rerun."""
    flags = [f"--{name.replace('_', '-')}" for name in options if getattr(layout, name) is not None]
    notes = [
        Finding("OPTION_UNUSED", "warning", f"{flag} has no effect on {kind}.", "Leave it out.")
        for flag in flags
    ]
    return dataclasses.replace(table, notes=[*table.notes, *notes])


def _not_text(file: str, layout: Layout) -> InputError:
    return InputError(
        f"{file} is not {layout.text_encoding or 'UTF-8'} text; name its encoding, such as --encoding cp1252 "
        "(Windows) or --encoding utf-16 (Excel's Unicode text), or if it is not text give it the suffix "
        "of its format."
    )


@contextmanager
def _unpacked(path: Path, file: str) -> Iterator[tuple[Path, str]]:
    suffix = path.suffix.lower()
    if suffix not in (*_DECOMPRESSORS, ".zip"):
        yield path, suffix
        return
    with tempfile.TemporaryDirectory(prefix="hqnn-jax-") as folder:
        plain = Path(folder) / "table"
        with plain.open("wb") as copy:
            if suffix == ".zip":
                with zipfile.ZipFile(path) as archive:
                    inner = _only_member(archive, file)
                    with archive.open(inner) as packed:
                        shutil.copyfileobj(packed, copy)
            else:
                inner = path.stem
                with _DECOMPRESSORS[suffix](path) as packed:
                    shutil.copyfileobj(packed, copy)
        yield plain, PurePosixPath(inner).suffix.lower()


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
    if members[0].flag_bits & 1:
        raise InputError(f"{file} is locked by a password; unpack it first.")
    return members[0].filename
