"""What surrounds a command that trains: the compilation cache, progress bars, Ctrl-C and the report."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hqnn_jax.cli.compiled_code import keep_compiled_code
from hqnn_jax.cli.options import RunOptions
from hqnn_jax.cli.output import print_result, say
from hqnn_jax.watching import progress

if TYPE_CHECKING:
    from hqnn_jax.experiments import Result

_INTERRUPTED = 130


def run_and_print(build: Callable[..., "Result"], running: RunOptions) -> None:
    """Call `build(record_path=, n_jobs=, cluster=)` under a watcher, and show its result."""
    with training(running.out):
        result = build(**running.keywords())
    print_result(result, running)
    leave_report(result, running.out)


def leave_report(result: "Result", folder: Path | None) -> None:
    """Write the report beside the record, if one was kept. Print the result first, in case this fails."""
    from hqnn_jax.records.loading import read_index

    # A folder keeps a larger record than this one, and then its report too.
    if folder is not None and read_index(folder.expanduser())["id"] == result.record.id:
        try:
            from hqnn_jax.reporting import write_report

            path = write_report(result, folder)
        except KeyboardInterrupt:
            say(
                f"Stopped. The record is complete; for its report, run: hqnn-jax report {folder}",
                file=sys.stderr,
            )
            raise SystemExit(_INTERRUPTED) from None
        say(
            f"note: The report is {path}, with paper.tex, the tables and the record beside it.",
            file=sys.stderr,
        )


@contextmanager
def training(out: Path | None = None) -> Iterator[None]:
    """Watch the work inside, keep what JAX compiles for it, and leave promptly on Ctrl-C."""
    try:
        keep_compiled_code()
        with progress():
            yield
    except KeyboardInterrupt:
        if out is None:
            say("Stopped. Nothing was saved; a run that has --out DIR can be resumed.", file=sys.stderr)
        else:
            say(f"Stopped. Finished fits are in {out}; run the same command to resume.", file=sys.stderr)
        # A thread inside XLA's compiler cannot be interrupted, and a normal exit would wait for it.
        os._exit(_INTERRUPTED)
