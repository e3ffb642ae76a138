"""What commands print. Results go to standard output; notes, warnings and progress to standard error."""

import io
import logging
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hqnn_jax.errors import printable
from hqnn_jax.findings import Finding

if TYPE_CHECKING:
    from hqnn_jax.cli.options import RunOptions
    from hqnn_jax.experiments import Result
    from hqnn_jax.verdicts.contrasts import OutcomeGrid

# For a stream that cannot hold them. Any other such character is written as its escape, like \u0142.
_PLAIN_SIGNS = {"−": "-", "–": "-", "×": "x", "·": "*", "⟨": "<", "⟩": ">", "≥": ">=", "≤": "<=", "±": "+-"}
_PLAIN_SIGNS |= {"…": "...", "π": "pi", "ⁿ": "^n", "√": "sqrt"}
_COLOURS = {"better": "bold blue", "worse": "bold red", "equivalent": "green"}


def say(text: object = "", *, file: TextIO | None = None) -> None:
    """Print text that may hold users' names. It is never read as markup, and wraps only in a terminal."""
    stream = file or sys.stdout
    lines = printable(str(text)).split("\n")
    if stream.isatty():
        width = shutil.get_terminal_size().columns
        lines = [textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False) for line in lines]
    print("\n".join(lines), file=stream, flush=True)


def print_file(text: str) -> None:
    """Text that --out would save, such as a CSV. A pipe gets the same UTF-8, so no label or ID changes."""
    if sys.stdout.isatty():
        text = printable(text)
    elif hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(text)


def print_json(value: Any) -> None:
    """One strict JSON object."""
    from hqnn_jax.storage import to_json

    print(to_json(value, indent=1))


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        label = "note" if finding.severity == "info" else finding.severity
        say(f"{label}: {finding.message} {finding.remedy}".rstrip(), file=sys.stderr)


def print_result(result: "Result", running: "RunOptions", **more: Any) -> None:
    """Tables and sentences, or JSON with any `more` entries."""
    if running.json:
        print_json(result.to_dict() | more)
    elif not sys.stdout.isatty():
        say(result.to_text())
    elif grids := result.leading_grids():
        _print_from_grid(result, grids, all_sentences=running.sentences)
    else:
        say(result.to_text(shutil.get_terminal_size().columns))


def _print_from_grid(result: "Result", grids: Sequence["OutcomeGrid"], *, all_sentences: bool) -> None:
    from rich.console import Console

    from hqnn_jax.verdicts.contrasts import TONES, apart_from_grid, interval_bars

    def colour(cell: str) -> str:
        return _COLOURS.get(TONES.get(cell.partition(" ")[0], ""), "")

    contrasts, sentences = result.contrasts(), result.sentences() + result.fit_notes()
    console = Console(file=sys.stdout, highlight=False)
    for table in [*(grid.as_table() for grid in grids), *interval_bars(contrasts), *result.tables()]:
        console.print(table.for_terminal(colour), "")
    shown, further = (sentences, []) if all_sentences else apart_from_grid(sentences, contrasts)
    hint = [f"Add --sentences to read the outcomes in {len(further)} sentences."] if further else []
    say("\n".join(shown + hint))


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


class GuardedStream:
    """Passes text on in any encoding until a write fails. It then keeps the `failure`, and drops the rest."""

    def __init__(self, stream: TextIO | None) -> None:
        # Python has None for a stream that was closed from the start.
        self._stream = stream or io.StringIO()
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        if self.failure is None:
            encoding = self._stream.encoding or "utf-8"
            lacking = {
                ord(sign): plain
                for sign, plain in _PLAIN_SIGNS.items()
                if not sign.encode(encoding, "ignore")
            }
            fitting = text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)
            try:
                # Unbuffered, Python hides a write that was cut short. Only the next one fails.
                self._stream.write(fitting[:-1])
                self._stream.write(fitting[-1:])
                self._stream.flush()
            except OSError as error:
                self.failure = error
                self._discard_buffer()
        return len(text)

    def flush(self) -> None:
        """Every write is flushed already."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _discard_buffer(self) -> None:
        """Python would try the unwritten text again on leaving, and print a traceback."""
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())
