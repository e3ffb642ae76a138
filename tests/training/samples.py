"""Small models and tables, and ways to keep compilation short or count it."""

import contextlib

import flax.linen as nn
import jax
import numpy as np
from scipy import special

from hqnn_jax.training.forward import jitted


class Linear(nn.Module):
    """Logistic or linear regression from zero, with no `train` argument and a trailing output axis."""

    n_outputs: int = 1

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.n_outputs, kernel_init=nn.initializers.zeros, name="line")(x)


def table(n_rows, seed=0, n_features=3):
    """Rows whose label mostly follows the first two columns, about a third positive."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_features))
    return x, (x[:, 0] - x[:, 1] + 0.7 * rng.normal(size=n_rows) > 0.7).astype(int)


def rare_classes(n_rows, n_classes=2):
    """Rows of a logistic model in which every class but the first is rare, and the true probabilities."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 3))
    true = special.softmax(np.column_stack([np.zeros(n_rows), 1.5 * x[:, : n_classes - 1] - 3]), axis=1)
    return x, (rng.random((n_rows, 1)) > true.cumsum(axis=1)).sum(axis=1), true


def quickly(function):
    """`function`, jitted without optimisation."""
    return jitted(function, small=True, n_static=0)


def assert_same_trees(first, second, atol=0):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=0, atol=atol)


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for each program lowered inside the block, cached on disk or not."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
