"""Precision that does not depend on the accelerator."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import jax


def full_precision() -> AbstractContextManager[None]:
    """Within it, products that other libraries trace keep all bits. A GPU or TPU would round them."""
    return jax.default_matmul_precision("highest")


@contextmanager
def float64_on_cpu() -> Iterator[None]:
    """Within it, JAX computes in 64 bits, and on the CPU, since a TPU has no such numbers."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        device = None  # JAX_PLATFORMS leaves the CPU out.
    with jax.enable_x64(True), jax.default_device(device):
        yield
