"""Standard output and standard error, which may fail without stopping a command."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO


class GuardedStream:
    """Passes text on until a write fails. It then keeps the `failure`, and drops all further text."""

    def __init__(self, stream: TextIO | None) -> None:
        # Python has None for a stream that was closed from the start.
        self._stream = stream or io.StringIO()
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        if self.failure is None:
            try:
                # Unbuffered, Python hides a write that was cut short. Only the next one fails.
                self._stream.write(text[:-1])
                self._stream.write(text[-1:])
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
