"""What commands print. Results go to standard output; notes, warnings and progress to standard error."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from hqnn_jax.errors import printable
from hqnn_jax.findings import Finding

if TYPE_CHECKING:
    from hqnn_jax.cli.options import RunOptions
    from hqnn_jax.experiments import Result


def say(text: object = "", *, file: TextIO | None = None) -> None:
    """Print text that may hold users' names. It is never read as markup, and wraps only in a terminal."""
    stream = file or sys.stdout
    lines = printable(str(text)).split("\n")
    if stream.isatty():
        width = shutil.get_terminal_size().columns
        lines = [textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False) for line in lines]
    encoding = stream.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def print_json(value: Any) -> None:
    """One strict JSON object."""
    from hqnn_jax.storage import to_json

    print(to_json(value, indent=1))


def print_findings(findings: Iterable[Finding], *, about: str = "") -> None:
    for finding in findings:
        label = "note" if finding.severity == "info" else finding.severity
        say(f"{label}: {about}{finding.message} {finding.remedy}".rstrip(), file=sys.stderr)


def print_result(result: "Result", running: "RunOptions", **more: Any) -> None:
    """Tables and sentences, or JSON with any `more` entries."""
    if running.json:
        print_json(result.to_dict() | more)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        say(result.to_text(width))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "note" if record.levelno <= logging.INFO else "warning"
        say(f"{label}: {record.getMessage()}", file=sys.stderr)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show the library's notes and warnings, such as those on the data and on resuming."""
    logger, handler = logging.getLogger("hqnn_jax"), _Notes()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
