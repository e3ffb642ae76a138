"""The one place where fits are batched: a function of one fit is mapped over fits and devices."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.training.forward import calls_python, equations
from hqnn_jax.watching import task

# function(model, shared, fit): `shared` is the same for all fits, such as the pooled rows.
FitFunction = Callable[[Any, Any, Any], Any]
Program = Callable[[Any, Any], Any]

# The programs that one run holds at a time. A model needs three, and more for tuning and sweeps.
MOST_PROGRAMS = 72

_AXIS = "fits"
_MOST_FITS_PER_DEVICE = 1024
# XLA's own buffers are not in our estimates, so half of a device's memory is left to them.
_USABLE_MEMORY = 0.5
_ACCELERATOR_LOCK = threading.Lock()


def choose_width(n_fits: int, bytes_per_fit: int) -> int:
    """Fits per batch for this platform.

    A CPU device gets one. There vmapped fits cost no less than looped ones, and a fit that stops early
    waits for the others in its batch.
    """
    devices = jax.local_devices()
    per_device = 1
    if devices[0].platform != "cpu":
        memory = (devices[0].memory_stats() or {}).get("bytes_limit", 0) * _USABLE_MEMORY
        needed = math.ceil(n_fits / len(devices))
        per_device = max(1, min(needed, int(memory // bytes_per_fit), _MOST_FITS_PER_DEVICE))
    return per_device * min(len(devices), n_fits)


def turn_on_device() -> AbstractContextManager[Any]:
    """Hold this while a batch's arrays live. On an accelerator one batch may fill the usable memory."""
    return nullcontext() if jax.local_devices()[0].platform == "cpu" else _ACCELERATOR_LOCK


class Batcher:
    """Compiles functions of one fit for `width` fits, on as many local devices as divide that number.

    `compile_seconds` is its own time of tracing and compiling, without the waits for other threads.
    """

    def __init__(self, width: int, programs: Memo) -> None:
        devices = jax.local_devices()
        count = max(n for n in range(1, len(devices) + 1) if width % n == 0)
        self.width, self.compile_seconds = width, 0.0
        self._mesh = Mesh(np.array(devices[:count]), (_AXIS,)) if count > 1 else None
        self._programs = programs

    def stack(self, fits: list[Any]) -> Any:
        """One PyTree with a leading axis of fits. A short batch repeats its last, to keep the shape."""
        filled = fits + fits[-1:] * (self.width - len(fits))
        return self.spread(jax.tree.map(lambda *leaves: np.array(leaves), *filled))

    def spread(self, stacked: Any) -> Any:
        """A PyTree with a leading axis of fits, each on its device."""
        # With one device a program fetches small arrays itself, far sooner than `device_put` would.
        return stacked if self._mesh is None else self._place(stacked, _AXIS)

    def share(self, value: Any) -> Any:
        """A PyTree that every fit reads."""
        return value if self._mesh is None and np.isscalar(value) else self._place(value)

    def compile(
        self, model: Any, function: FitFunction, shared: Any, fits: Any, *, cpu_options: Any = None
    ) -> Program:
        """The program of a function of one fit, for arguments of these shapes."""
        options = cpu_options if jax.default_backend() == "cpu" else None
        signature = function, model, _shapes((shared, fits)), bool(options)
        return self._programs.get(signature, lambda: self._compile(model, function, shared, fits, options))

    def unclaimed_first(self, models: Sequence[Any]) -> Iterator[int]:
        """The places of these models. Those that another thread may be compiling come last."""
        later = []
        for place, model in enumerate(models):
            if self._programs.get(("claim", model), threading.get_ident) == threading.get_ident():
                yield place
            else:
                later.append(place)
        yield from later

    def result_shapes(self, model: Any, function: FitFunction, shared: Any, fits: Any) -> Any:
        """The shapes of what a program would return, without compiling it."""

        def trace() -> Any:
            with PENNYLANE_LOCK, self._compiling():
                return _over_fits.eval_shape(function, model, self._mesh, shared, fits)

        return self._programs.get(("shapes", function, model, _shapes((shared, fits))), trace)

    def _compile(self, model: Any, function: FitFunction, shared: Any, fits: Any, options: Any) -> Program:
        with PENNYLANE_LOCK, self._compiling():
            traced = _over_fits.trace(function, model, self._mesh, shared, fits)
            lowered = traced.lower()
        with self._compiling():
            compiled = lowered.compile(options)
        if not any(map(calls_python, equations(traced.jaxpr.jaxpr))):
            return compiled

        def run_alone(shared: Any, fits: Any) -> Any:
            with PENNYLANE_LOCK:
                return jax.block_until_ready(compiled(shared, fits))

        return run_alone

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        started = time.perf_counter()
        with task("compiling"):
            yield
        self.compile_seconds += time.perf_counter() - started

    def _place(self, value: Any, *axes: str) -> Any:
        sharding = None if self._mesh is None else NamedSharding(self._mesh, PartitionSpec(*axes))
        return jax.device_put(value, sharding)


def _shapes(arguments: Any) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


@partial(BoundedJit, static_argnums=(0, 1, 2))
def _over_fits(function: FitFunction, model: Any, mesh: Mesh | None, shared: Any, fits: Any) -> Any:
    def on_one_device(shared: Any, fits: Any) -> Any:
        if len(jax.tree.leaves(fits)[0]) > 1:
            return jax.vmap(partial(function, model, shared))(fits)
        # Under vmap, loops and branches run masked, which a single fit need not pay for.
        result = function(model, shared, jax.tree.map(lambda leaf: leaf[0], fits))
        return jax.tree.map(lambda leaf: leaf[None], result)

    if mesh is None:
        return on_one_device(shared, fits)
    whole, divided = PartitionSpec(), PartitionSpec(_AXIS)
    sharded = jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(whole, divided), out_specs=divided, check_vma=False
    )
    return sharded(shared, fits)
