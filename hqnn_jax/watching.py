"""Progress events. Work reports here; with no watcher active, reporting does nothing."""

import functools
import importlib
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from hqnn_jax.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

__all__ = ["Watcher", "current", "log", "note", "progress", "task", "track"]

Item = TypeVar("Item")

# The first units of work pay for compiling, so an estimate from them would be far too high.
_UNITS_BEFORE_ESTIMATE = 4
# Fits of one batch finish together, and the pace within such a burst means nothing.
_SECONDS_BEFORE_ESTIMATE = 1.0
# Less than this is a look-up of code that was compiled before.
_SECONDS_OF_REAL_COMPILING = 0.25
# Each fit has brief uncounted steps, whose bars would only flicker.
_SECONDS_BEFORE_SHOWING = 0.2
_SECONDS_BETWEEN_NOTEBOOK_UPDATES = 0.25


@dataclass(eq=False)
class Task:
    """One piece of counted work."""

    name: str
    total: int | None = None
    completed: int = 0
    _show: Callable[..., None] | None = field(default=None, repr=False)
    _steady_since: tuple[float, int] | None = field(default=None, repr=False)

    def advance(self, units: int = 1) -> None:
        """Count finished units."""
        self.completed += units
        if self._show is not None:
            self._show(completed=self.completed, status=self._status())

    def _status(self) -> str:
        if not self.total:
            return str(self.completed)
        counted, now = f"{self.completed}/{self.total}", time.perf_counter()
        since = self._steady_since
        if since is None or since[1] < _UNITS_BEFORE_ESTIMATE:
            since = self._steady_since = now, self.completed
        seconds, units = now - since[0], self.completed - since[1]
        if (
            units < _UNITS_BEFORE_ESTIMATE
            or seconds < _SECONDS_BEFORE_ESTIMATE
            or self.completed >= self.total
        ):
            return counted
        left = seconds / units * (self.total - self.completed)
        return f"{counted}, about {f'{left:.0f} s' if left < 120 else f'{left / 60:.0f} min'} left"


class Watcher:
    """What `progress` keeps: `timings` (seconds by task name), logged `series` and noted `facts`."""

    def __init__(self, bars: "Progress | None" = None) -> None:
        self.timings: dict[str, float] = defaultdict(float)
        self.series: dict[str, list[float]] = defaultdict(list)
        self.facts: dict[str, Any] = {}
        self._bars = bars
        self._open: set[Task] = set()
        self._lock = threading.Lock()

    def log(self, /, **values: float) -> None:
        """Add one value to each named series."""
        with self._lock:
            for name, value in values.items():
                self.series[name].append(float(value))

    def note(self, /, **facts: Any) -> None:
        """Keep facts about the run."""
        self.facts.update(facts)

    def report(self) -> str:
        """Timings, series and facts as text. Tasks nest and run side by side, so timings can overlap."""
        lines = [f"{name}: {seconds:.2f} s" for name, seconds in self.timings.items()]
        lines += [
            f"{name}: {len(values)} values, last {values[-1]:.4g}" for name, values in self.series.items()
        ]
        lines += [f"{name}: {value}" for name, value in self.facts.items()]
        return printable("\n".join(lines))

    @contextmanager
    def _watch(self, name: str, total: int | None) -> Iterator[Task]:
        bars, watched = self._bars, Task(name, total)
        if bars is not None:
            bar = bars.add_task(printable(name), total=total, status=f"0/{total}" if total else "")
            watched._show = functools.partial(bars.update, bar)
        with self._lock:
            self._open.add(watched)
        started = time.perf_counter()
        try:
            yield watched
        finally:
            seconds = time.perf_counter() - started
            with self._lock:
                self.timings[name] += seconds
                self._open.remove(watched)
                # A search compiles for each configuration, so its slow start lasts far beyond four fits.
                if name == "compiling" and seconds > _SECONDS_OF_REAL_COMPILING:
                    for other in self._open:
                        other._steady_since = None
            if bars is not None:
                watched._show = None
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
    with ExitStack() as stack:
        # Two displays on one terminal would draw over each other.
        outer = next((each._bars for each in _watchers if each._bars and stream is None), None)
        watcher = Watcher((outer or stack.enter_context(_bars(stream))) if live else None)
        _watchers.append(watcher)
        stack.callback(_watchers.remove, watcher)
        yield watcher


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
def _bars(stream: TextIO | None) -> Iterator["Progress | None"]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    class Bars(Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield self.make_tasks_table(_worth_showing(self))

    console = Console(file=stream, stderr=True, force_jupyter=None if stream is None else False)
    name, status = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}")
    )
    # What is printed to the same terminal must pass through the display, or it would tear the bars.
    bars = Bars(
        *(name, BarColumn(), TimeElapsedColumn(), status),
        console=console,
        transient=True,
        disable=console.is_jupyter,
        redirect_stdout=stream is None and sys.stdout.isatty(),
        redirect_stderr=stream is None,
    )
    if console.is_jupyter:
        with _in_notebook(bars):
            yield bars
    elif console.is_terminal:
        with bars:
            yield bars
    else:
        yield None


@contextmanager
def _in_notebook(bars: "Progress") -> Iterator[None]:
    """Keep one output of the cell up to date. Rich's own display would need ipywidgets."""
    display = importlib.import_module("IPython.display")
    output, finished = display.display(display.Pretty(""), display_id=True), threading.Event()

    def redraw() -> None:
        while not finished.wait(_SECONDS_BETWEEN_NOTEBOOK_UPDATES):
            output.update(display.Pretty("\n".join(map(_as_text, _worth_showing(bars)))))

    painter = threading.Thread(target=redraw, daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()
        output.update(display.Pretty(""))


def _worth_showing(bars: "Progress") -> list[Any]:
    return [bar for bar in bars.tasks if bar.total or (bar.elapsed or 0) > _SECONDS_BEFORE_SHOWING]


def _as_text(bar: Any) -> str:
    filled = ("█" * int(bar.percentage * 0.3)).ljust(30, "░") if bar.total else ""
    return f"{bar.description:10} {filled:30} {bar.elapsed:4.0f} s  {bar.fields['status']}"
