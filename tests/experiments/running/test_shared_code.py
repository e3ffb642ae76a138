from dataclasses import replace

import flax.linen as nn
import numpy as np
import optax
import pytest

from hqnn_jax import Condition, Folds, run
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments import MatchedControl
from hqnn_jax.experiments.running.batching import Batcher
from hqnn_jax.experiments.running.padding import PoolShape, as_trained, shared_shape
from hqnn_jax.experiments.running.schedule import Capacity
from hqnn_jax.models import MLP, VQC, ParallelHybrid
from tests.experiments.toys import HYBRID, NETWORK, RECIPE, assert_same_fits, experiment, table

pytestmark = pytest.mark.slow

DECAYING = replace(RECIPE, weight_decay=0.01)
SMALL = PoolShape(Capacity(200, 40, 50), 4)


def tables(*names):
    x, y = table(1, n_rows=700)
    both = {"narrow": table(), "wide": (np.hstack([x, np.sin(3 * x), np.cos(5 * x)]), y)}
    return {name: both[name] for name in names}


def compared(datasets, share, **learners):
    # A recipe that names all its sizes keeps the table's own shapes. No fit reaches either limit.
    recipe = replace(DECAYING, batch_size=32, patience=2, lr=0.1, max_epochs="auto" if share else 100)
    conditions = {name: Condition(learner, recipe=recipe) for name, learner in learners.items()}
    return experiment(datasets, conditions=conditions, splits=Folds(2))


@pytest.fixture(scope="module")
def shared():
    compiled, compile_once = [], Batcher._compile
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batcher, "_compile", lambda *given: compiled.append(given[2]) or compile_once(*given))
        record = run(compared(tables("narrow", "wide"), True, hybrid=HYBRID, control=MatchedControl(HYBRID)))
    return record, [function.__name__ for function in compiled]


def test_tables_of_other_widths_and_sizes_compile_only_their_first_weights(shared):
    record, compiled = shared
    assert len({fit.n_parameters for fit in record.fits.values()}) == 4
    assert sorted(compiled) == 2 * ["_advance"] + 2 * ["_score"] + 4 * ["_start_on_row"]


def test_padding_changes_nothing_but_rounding(shared):
    plain = run(compared(tables("wide"), False, hybrid=HYBRID, control=MatchedControl(HYBRID)))
    for key, fit in plain.fits.items():
        padded = shared[0].fits[key]
        assert fit.status == padded.status == "ok"
        for name in ("n_features", "n_parameters", "n_live_parameters", "epochs", "best_epoch"):
            assert getattr(fit, name) == getattr(padded, name)
        np.testing.assert_allclose(fit.losses, padded.losses, rtol=1e-4)
        np.testing.assert_allclose(fit.test_logits, padded.test_logits, atol=1e-4)


def test_a_fit_does_not_depend_on_the_other_tables(shared):
    assert_same_fits(run(compared(tables("narrow"), True, control=MatchedControl(HYBRID))), shared[0])


class Centred(MLP):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x - x.mean(axis=1, keepdims=True))[:, 0]


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [(VQC(Circuit(4)), None), (Centred(), None), (NETWORK, "spsa"), (NETWORK, optax.adafactor)],
)
def test_what_could_tell_gets_more_rows_but_no_more_columns(model, optimizer):
    shape = shared_shape(SMALL, [model], replace(RECIPE, optimizer=optimizer))
    assert shape.capacity == (8192, 2048, 8192)
    assert shape.n_features == 4 and as_trained(model, shape) == model


def test_dropout_keeps_its_units_and_a_parallel_hybrid_its_own():
    for model in (MLP((3,), dropout=0.1), ParallelHybrid(width=3)):
        shape = shared_shape(SMALL, [model], RECIPE)
        assert shape.n_features == 16 and as_trained(model, shape) == model


def test_a_large_table_and_a_whole_batch_are_not_padded_far():
    large = PoolShape(Capacity(9000, 2000, 1000), 4)
    assert shared_shape(large, [NETWORK], RECIPE) == large
    assert shared_shape(SMALL, [NETWORK], replace(RECIPE, batch_size=10**6)).capacity.fit == 512
