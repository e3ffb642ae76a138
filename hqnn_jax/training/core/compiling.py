"""Compiling small jobs without optimisation, where optimising would take far longer than running them."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from hqnn_jax.models import execution_plan
from hqnn_jax.simulation.bounded_jit import BoundedJit

# Below both limits a job runs for about a second at most, unoptimised.
_FEW_ROWS = 100_000
_FEW_CIRCUIT_BYTES = 2**30


def is_small(model: nn.Module, n_features: int, n_rows: int, batch_size: int) -> bool:
    """Whether passing `n_rows` through the model is little work. It raises if a circuit cannot fit.

    The answer depends on sizes alone, never on a clock, so that results repeat bit for bit.
    """
    plans = execution_plan(model, n_features=n_features, batch_size=batch_size)
    circuit_bytes = sum(plan["memory_bytes"] for plan in plans) * n_rows / batch_size
    return n_rows <= _FEW_ROWS and circuit_bytes <= _FEW_CIRCUIT_BYTES


@functools.cache
def jitted(function: Callable[..., Any], *, small: bool, n_static: int = 1) -> Callable[..., Any]:
    """`function` under `jax.jit`, with its first `n_static` arguments static. Call it from the host only."""
    options = unoptimised() if small and jax.default_backend() == "cpu" else None
    return BoundedJit(function, static_argnums=range(n_static), compiler_options=options)


def unoptimised() -> dict[str, Any]:
    """The CPU compiler's options that compile about four times faster, to code about four times slower."""
    # From JAX 0.11 on XLA has no switch for its fusion emitters, and it refuses an unknown option.
    emitters = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    return {"xla_backend_optimization_level": 0, **emitters}
