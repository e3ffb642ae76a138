"""What surrounds a command that trains: the compilation cache, progress bars, Ctrl-C and the report."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hqnn_jax.cli.options import RunOptions
from hqnn_jax.cli.output import print_result, say
from hqnn_jax.watching import progress

if TYPE_CHECKING:
    from hqnn_jax.experiments import Result

_INTERRUPTED = 130
_MOST_CACHED_BYTES = 500_000_000
_SECONDS_TO_WAIT_FOR_LOCK = 10


def run_and_print(build: Callable[..., "Result"], running: RunOptions) -> None:
    """Call `build(record_path=, n_jobs=, cluster=)` under a watcher, and show its result."""
    with training(running.out):
        result = build(**running.keywords())
    print_result(result, running)
    leave_report(result, running.out)


def leave_report(result: "Result", folder: Path | None, part: str = "") -> None:
    """Write the report beside the record, or in a `part` of its folder. Print first: this may fail."""
    from hqnn_jax.records.loading import read_index

    # A folder keeps a larger record than this one, and then its report too.
    if folder is not None and read_index(folder.expanduser())["id"] == result.record.id:
        try:
            from hqnn_jax.reporting import write_report

            path = write_report(result, folder / part)
        except KeyboardInterrupt:
            say(
                f"Stopped. The record is complete; for its report, run: hqnn-jax report {folder}",
                file=sys.stderr,
            )
            raise SystemExit(_INTERRUPTED) from None
        say(f"note: The report is {path}, with paper.tex and the tables beside it.", file=sys.stderr)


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


def keep_compiled_code() -> None:
    """Turn on JAX's compilation cache, in the user's cache folder unless JAX has been given another."""
    import jax

    from hqnn_jax.data.builtin import cache_folder

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_damaged_entries(folder)
    except OSError:
        # JAX would warn at every compilation about a folder that is full or read-only.
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _MOST_CACHED_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def remove_damaged_entries(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay for good.

    Only entries that are new or changed since the last call are read.
    """
    from filelock import FileLock

    listing = folder / "checked.txt"
    checked = set(listing.read_bytes().splitlines()) if listing.exists() else set()
    # JAX's own lock, which it holds while writing. Reading may take long, so that is done without it.
    with FileLock(folder / ".lockfile", timeout=_SECONDS_TO_WAIT_FOR_LOCK):
        states = {entry: _state(entry) for entry in folder.glob("*-cache")}
        for entry in states:
            # One entry without its time of last use makes every later write fail.
            if not (last_use := entry.with_name(entry.name.removesuffix("cache") + "atime")).exists():
                last_use.touch()
    for entry, state in states.items():
        if state not in checked and not _is_whole(entry):
            entry.unlink(missing_ok=True)
    listing.write_bytes(b"\n".join(states.values()) + b"\n")


def _state(entry: Path) -> bytes:
    facts = entry.stat()
    return f"{entry.name} {facts.st_size} {facts.st_mtime_ns}".encode()


def _is_whole(entry: Path) -> bool:
    # Not public, but only JAX knows which of three compressors it uses here. Each has its own errors.
    from jax._src.compilation_cache import decompress_executable

    try:
        return bool(decompress_executable(entry.read_bytes()))
    except Exception:
        return False
