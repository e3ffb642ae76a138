import jax
import numpy as np
import pytest

from hqnn_jax.experiments.running import batching
from hqnn_jax.experiments.running.memo import Memo


def named_like_a_callback(model, shared, x):
    @jax.jit
    def callback(x):
        return 2 * x

    return callback(x)


def python_in_a_branch_of_a_loop(model, shared, x):
    def doubled(x):
        return jax.pure_callback(lambda x: 2 * x, x, x, vmap_method="sequential")

    return jax.lax.fori_loop(0, 2, lambda step, x: jax.lax.cond(step == 1, doubled, lambda x: x, x), x)


class CountingLock:
    taken = 0

    def __enter__(self):
        self.taken += 1

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    ("function", "locks"), [(named_like_a_callback, 0), (python_in_a_branch_of_a_loop, 1)]
)
def test_only_a_program_that_calls_python_runs_under_the_lock(function, locks, width, monkeypatch):
    batcher = batching.Batcher(width, Memo())
    fits = batcher.stack([np.float32(3)])
    program = batcher.compile(None, function, None, fits)
    monkeypatch.setattr(batching, "PENNYLANE_LOCK", lock := CountingLock())
    assert program(None, fits).tolist() == [6] * width
    assert lock.taken == locks
