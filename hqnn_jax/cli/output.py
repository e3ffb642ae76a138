"""What commands print. Results go to standard output; notes, warnings and progress to standard error."""

import logging
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from hqnn_jax.errors import printable
from hqnn_jax.findings import Finding

if TYPE_CHECKING:
    from hqnn_jax.cli.options import RunOptions
    from hqnn_jax.experiments import Result
    from hqnn_jax.experiments.analysis.contrasts import OutcomeGrid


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
    elif not sys.stdout.isatty():
        say(result.to_text())
    elif grids := result._leading_grids():
        _print_from_grid(result, grids, all_sentences=running.sentences)
    else:
        say(result.to_text(shutil.get_terminal_size().columns))


def _print_from_grid(result: "Result", grids: Sequence["OutcomeGrid"], *, all_sentences: bool) -> None:
    from hqnn_jax.cli.terminal_view import print_outcomes
    from hqnn_jax.experiments.analysis.contrasts import apart_from_grid

    contrasts, sentences = result.contrasts(), result.sentences() + result._fit_notes()
    print_outcomes(grids, contrasts)
    for table in result.tables():
        say(table.to_text(shutil.get_terminal_size().columns) + "\n")
    shown, further = (sentences, []) if all_sentences else apart_from_grid(sentences, contrasts)
    say(
        "\n".join(
            shown + [f"Add --sentences to read the outcomes in {len(further)} sentences."] * bool(further)
        )
    )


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
