"""`jax.jit` that does not keep its compiled code for ever.

JAX keeps a program as long as its function lives. On a CPU each program holds a hundred or more memory
maps, and Linux ends a process at 65,530. So after `MOST_TRACES` traces in all, our functions are wrapped
anew, and JAX frees what it kept for the old wrappers. The user's own functions keep their caches.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import jax

MOST_TRACES = 128


class BoundedJit:
    """`jax.jit(function, **options)`, whose programs count towards one limit for the process."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self.renew()
        _KEPT.add(self)

    def renew(self) -> None:
        """Let go of all traces and programs. A call in progress keeps its own until it ends."""
        function = self._function

        @functools.wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            _KEPT.count_trace()
            return function(*args, **kwargs)

        self._jitted = jax.jit(traced, **self._options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._jitted(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jitted, name)

    def __reduce__(self) -> str:
        # Sent to another process by name, as a plain function is.
        return self._function.__qualname__


class _Kept:
    """The bounded functions, and how many traces they hold together."""

    def __init__(self) -> None:
        self._functions: weakref.WeakSet[BoundedJit] = weakref.WeakSet()
        self._n_traces = 0
        self._lock = threading.Lock()

    def add(self, function: BoundedJit) -> None:
        with self._lock:
            self._functions.add(function)

    def count_trace(self) -> None:
        with self._lock:
            self._n_traces += 1
        if self._n_traces > MOST_TRACES:
            self.forget()

    def forget(self) -> None:
        """Trace every function anew when it is next called, and so see what a user's code does now."""
        with self._lock:
            self._n_traces = 0
            for function in self._functions:
                function.renew()


_KEPT = _Kept()
forget_traces = _KEPT.forget
