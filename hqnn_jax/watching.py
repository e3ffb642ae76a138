"""Progress events. Work reports here; with no watcher active, reporting does nothing."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

__all__ = ["Watcher", "current", "log", "note", "progress", "task", "track"]

Item = TypeVar("Item")

# The first units of work pay for compiling, so an estimate from them would be far too high.
_UNITS_BEFORE_ESTIMATE = 4


@dataclass
class Task:
    """One piece of counted work."""

    name: str
    total: int | None = None
    bars: "Progress | None" = None
    bar: "TaskID | None" = None
    completed: int = 0
    _steady_since: float = field(default=0.0, repr=False)

    def advance(self, units: int = 1) -> None:
        """Count finished units."""
        self.completed += units
        if self.bars is not None and self.bar is not None:
            self.bars.update(self.bar, advance=units, status=self._status())

    def _status(self) -> str:
        counted = f"{self.completed}/{self.total}" if self.total else str(self.completed)
        steady_units = self.completed - _UNITS_BEFORE_ESTIMATE
        if steady_units <= 0 or not self._steady_since:
            self._steady_since = time.perf_counter()
        if self.total is None or steady_units < _UNITS_BEFORE_ESTIMATE:
            return counted
        pace = (time.perf_counter() - self._steady_since) / steady_units
        return f"{counted}, about {pace * (self.total - self.completed):.0f} s left"


class Watcher:
    """What `progress` keeps: `timings` (seconds by task name), logged `series` and noted `facts`."""

    def __init__(self, bars: "Progress | None" = None) -> None:
        self.timings: dict[str, float] = defaultdict(float)
        self.series: dict[str, list[float]] = defaultdict(list)
        self.facts: dict[str, Any] = {}
        self._bars = bars
        self._lock = threading.Lock()

    def log(self, **values: float) -> None:
        """Add one value to each named series."""
        with self._lock:
            for name, value in values.items():
                self.series[name].append(float(value))

    def note(self, **facts: Any) -> None:
        """Keep facts about the run."""
        self.facts.update(facts)

    def report(self) -> str:
        """Timings, series and facts as text. Tasks nest and run side by side, so timings can overlap."""
        lines = [f"{name}: {seconds:.2f} s" for name, seconds in self.timings.items()]
        lines += [
            f"{name}: {len(values)} values, last {values[-1]:.4g}" for name, values in self.series.items()
        ]
        lines += [f"{name}: {value}" for name, value in self.facts.items()]
        return "\n".join(lines)

    @contextmanager
    def _watch(self, name: str, total: int | None) -> Iterator[Task]:
        bars = self._bars
        bar = None if bars is None else bars.add_task(name, total=total, status=f"0/{total}" if total else "")
        started = time.perf_counter()
        try:
            yield Task(name, total, bars, bar)
        finally:
            with self._lock:
                self.timings[name] += time.perf_counter() - started
            if bars is not None and bar is not None:
                bars.remove_task(bar)


_watchers: list[Watcher] = []


def current() -> Watcher | None:
    """The innermost active watcher, if any."""
    return _watchers[-1] if _watchers else None


@contextmanager
def progress(live: bool = True, stream: TextIO | None = None) -> Iterator[Watcher]:
    """Watch the work inside the block. Bars go to `stream` (standard error) if it is a terminal or notebook.

    >>> with progress(live=False) as run:
    ...     for step in track(range(3), "steps"):
    ...         log(loss=1 / (step + 1))
    >>> list(run.timings), len(run.series["loss"])
    (['steps'], 3)
    """
    with _bars(live, stream) as bars:
        watcher = Watcher(bars)
        _watchers.append(watcher)
        try:
            yield watcher
        finally:
            _watchers.remove(watcher)


@contextmanager
def task(name: str, total: int | None = None) -> Iterator[Task]:
    """Time a block, and count its units with `.advance()`."""
    watcher = current()
    if watcher is None:
        yield Task(name, total)
    else:
        with watcher._watch(name, total) as watched:
            yield watched


def track(items: Iterable[Item], name: str = "working", total: int | None = None) -> Iterator[Item]:
    """Yield `items`, counting each as one unit of a task."""
    with task(name, len(items) if total is None and isinstance(items, Sized) else total) as counted:
        for item in items:
            yield item
            counted.advance()


def log(**values: float) -> None:
    """`Watcher.log` on the active watcher."""
    if watcher := current():
        watcher.log(**values)


def note(**facts: Any) -> None:
    """`Watcher.note` on the active watcher."""
    if watcher := current():
        watcher.note(**facts)


@contextmanager
def _bars(live: bool, stream: TextIO | None) -> Iterator["Progress | None"]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(file=stream, stderr=True, force_jupyter=None if stream is None else False)
    if not live or not (console.is_terminal or console.is_jupyter):
        yield None
        return
    name, status = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}")
    )
    columns = name, BarColumn(), TimeElapsedColumn(), status
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        yield bars
