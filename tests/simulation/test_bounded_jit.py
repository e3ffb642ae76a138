import gc
import pickle

import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend

from hqnn_jax import training
from hqnn_jax.models import MLP
from hqnn_jax.simulation import bounded_jit
from tests.training.samples import compilations


def live_programs():
    gc.collect()
    return len(get_backend().live_executables())


@pytest.mark.slow
def test_old_programs_are_freed_and_the_users_are_kept(monkeypatch):
    monkeypatch.setattr(bounded_jit, "MOST_TRACES", 4)
    theirs, model = jax.jit(lambda x: x + 1), MLP(())
    theirs(np.ones(3))
    counts = []
    for width in range(1, 11):
        params = {"params": {"head": {"kernel": np.ones((width, 1), "f"), "bias": np.zeros(1, "f")}}}
        assert training.predict_logits(model, params, np.ones((1, width))) == width
        if width in (4, 10):
            counts.append(live_programs())
    assert counts[1] <= counts[0] + 2
    with compilations() as seen:
        theirs(np.ones(3))
    assert not seen


def test_a_bounded_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(training.step)) is training.step
