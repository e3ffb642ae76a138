"""What a record leaves out, so that it can go to a referee: the user's folders, and the table's cells."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from hqnn_jax.data.builtin import cache_folder
from hqnn_jax.findings import Finding, Report
from hqnn_jax.records.record import DatasetRecord

# The arguments of `load_dataset` that may be paths.
FILES = ("source", "local_copy", "test_file")
# The findings that quote cells, and what a record says in their place. {} is the column.
_WITHOUT_CELLS = {
    "DECIMAL_MARK": "The decimal mark was taken from the numbers themselves.",
    "MIXED_COLUMN": "Column {} is read as categories, since it holds words beside numbers.",
    "SPELLINGS_MERGED": "In column {}, spellings that differ only in case or spaces are one category.",
    "TITLE_SKIPPED": "Lines above the table were skipped.",
}
_QUOTED_PATH = re.compile(r"""(?<!\w)(['"])((?:(?!\1).)*[/\\](?:(?!\1).)*)\1""")
_FOLDERS = re.compile(r"(?<![\w.)\]])(?:[A-Za-z]:|~|\.\.?)?[/\\](?:[^\s/\\'\"]+[/\\])+")


def without_cells(findings: Iterable[Finding]) -> Report:
    """The findings, without the examples that help the user on the terminal."""
    return Report(
        replace(found, message=_WITHOUT_CELLS[found.code].format(repr(found.value)))
        if found.code in _WITHOUT_CELLS
        else found
        for found in findings
    )


def without_folders(text: str) -> str:
    """An error or a traceback in which each path is cut to its last part.

    >>> without_folders("No such file: 'my trial/t.csv', nor /home/ann/u.csv (tried 1/2)")
    "No such file: 't.csv', nor u.csv (tried 1/2)"
    """
    # Only these two are known to be folders even where they hold spaces and have no quotes.
    with suppress(OSError, RuntimeError):
        for folder in sorted((Path.cwd(), Path.home()), key=lambda path: -len(path.parts)):
            text = text.replace(f"{folder}{os.sep}", f".{os.sep}") if folder.name else text
    text = _QUOTED_PATH.sub(lambda found: found[1] + file_name(found[2]) + found[1], text)
    return _FOLDERS.sub("", text)


def public_traceback(text: str) -> str:
    """The files and lines of a traceback, without their folders and without the code that it quotes."""
    return without_folders(re.sub(r"(?m)^    .*\n", "", text))


def file_name(path: str) -> str:
    """The last part of a path of any system. A built-in name stays whole."""
    return PureWindowsPath(path).name if re.search(r"[/\\]", path) else path


def public_source(source: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The arguments that read a dataset, with the names of its files in place of their paths."""
    return None if source is None else {**source, **{k: file_name(source[k]) for k in FILES if k in source}}


def remember_files(data: DatasetRecord) -> None:
    """Note in the user's cache where a dataset's files are, since its record does not say."""
    for role, path in (data.source or {}).items():
        if role in FILES and file_name(path) != path:
            with suppress(OSError):
                note = _note(data, role)
                note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                note.write_bytes(os.fsencode(path))


def remembered_file(data: DatasetRecord, role: str) -> Path | None:
    """Where that file of the dataset was when a run on this machine last read it."""
    try:
        return Path(os.fsdecode(_note(data, role).read_bytes()))
    except OSError:
        return None


def _note(data: DatasetRecord, role: str) -> Path:
    return (
        cache_folder() / "data-files" / hashlib.sha256(f"{data.content_sha256} {role}".encode()).hexdigest()
    )
