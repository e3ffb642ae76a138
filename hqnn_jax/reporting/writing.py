"""Putting a report in a folder."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hqnn_jax.errors import InputError
from hqnn_jax.reporting.watched_page import watched_page
from hqnn_jax.storage import write_atomically
from hqnn_jax.watching import Watcher

if TYPE_CHECKING:
    from hqnn_jax.reporting.selection import Source

_PAGE = "report.html"
_TABLE_LINK = re.compile(r'<a class="hqnn-table" href="(\w+\.(?:csv|md|tex))"')


def write_report(source: "Source | Watcher", folder: str | os.PathLike[str]) -> Path:
    """Write report.html, which needs no other file and no network, and return its path.

    A result or a record also leaves each table beside it as CSV, Markdown and LaTeX, and paper.tex
    with the main table and the methods. The watcher that `progress` yields gives a page of its timings,
    series and facts. An earlier report there is replaced.
    """
    tables: dict[str, str] = {}
    if isinstance(source, Watcher):
        page = watched_page(source)
    else:
        # Results live in a package that loads JAX, which a watched run may have no use for.
        from hqnn_jax.reporting.result_page import result_page

        page, tables = result_page(source)
    path = Path(folder).expanduser() / _PAGE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write a report in {folder}: {error.strerror}; choose another.") from error
    outdated = _linked_tables(path) - tables.keys()
    for name, text in {**tables, _PAGE: page}.items():
        write_atomically(path.with_name(name), text.encode())
    for name in outdated:
        with suppress(OSError):
            path.with_name(name).unlink()
    return path


def _linked_tables(page: Path) -> set[str]:
    """The tables of an earlier report. One that a resumed run no longer has would contradict the new page."""
    try:
        return set(_TABLE_LINK.findall(page.read_text(encoding="utf-8", errors="replace")))
    except OSError:
        return set()
