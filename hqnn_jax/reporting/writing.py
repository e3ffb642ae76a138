"""Putting a report in a folder."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hqnn_jax.errors import InputError
from hqnn_jax.reporting.page import watched_page
from hqnn_jax.storage import is_unedited, set_aside, write_text
from hqnn_jax.watching import Watcher

if TYPE_CHECKING:
    from hqnn_jax.explanation import Explanation
    from hqnn_jax.reporting.selection import Source

_PAGE = "report.html"
_TABLE_LINK = re.compile(r'<a class="hqnn-table" href="(\w+\.(?:csv|md|tex|pdf))"')


def write_report(source: "Source | Explanation | Watcher", folder: str | os.PathLike[str]) -> Path:
    """Write report.html, which needs no other file and no network, and return its path.

    A result or a record also leaves each table beside it as CSV, Markdown and LaTeX, and paper.tex
    with its figures. The watcher that `progress` yields gives a page of its timings,
    series and facts, and `explain` one of its terms.
    An earlier report there is replaced; what you edited of it moves to kept-1/.
    """
    tables: dict[str, str | bytes] = {}
    if isinstance(source, Watcher):
        page = watched_page(source)
    else:
        # Results live in a package that loads JAX, which a watched run may have no use for.
        from hqnn_jax.explanation import Explanation
        from hqnn_jax.reporting.result_page import explanation_page, result_page

        is_model = isinstance(source, Explanation)
        if is_model and Path(folder, "record.json").expanduser().exists():
            raise InputError(f"{folder} holds a run, whose report would be lost; choose another folder.")
        page, tables = explanation_page(source) if isinstance(source, Explanation) else result_page(source)
    path = Path(folder).expanduser() / _PAGE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write a report in {folder}: {error.strerror}; choose another.") from error
    files = {path.with_name(name): text for name, text in {**tables, _PAGE: page}.items()}
    foreign = [file for file in files if file.is_symlink() or (file.exists() and not is_unedited(file))]
    if foreign and not _is_a_report(path):
        raise InputError(f"{foreign[0]} is not part of a report, and is not replaced; choose another folder.")
    outdated = {path.with_name(name) for name in _linked_tables(path)} - files.keys()
    set_aside(foreign)
    for file, text in files.items():
        write_text(file, text)
    for file in filter(is_unedited, outdated):
        with suppress(OSError):
            file.unlink()
    return path


def _is_a_report(page: Path) -> bool:
    """Whether the folder is one that results are written to, be it by an earlier release."""
    return page.with_name("record.json").exists() or is_unedited(page) or bool(_linked_tables(page))


def _linked_tables(page: Path) -> set[str]:
    """The tables of an earlier report. One that a resumed run no longer has would contradict the new page."""
    try:
        return set(_TABLE_LINK.findall(page.read_text(encoding="utf-8", errors="replace")))
    except OSError:
        return set()
