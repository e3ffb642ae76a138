import dataclasses

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from scipy import special

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import find_optimal_threshold
from hqnn_jax.models import MLP, SerialHybrid, frozen_control
from hqnn_jax.training import SPSA, Recipe, Rows, fit, init, predict_logits, step
from tests.training.samples import Linear, assert_same_trees, compilations, quickly, table

KEY = jax.random.key(0)
FIT, VALIDATION = table(120), table(60, seed=1)
MODEL, RECIPE = (
    MLP((4,)),
    Recipe(batch_size=32, max_epochs=30, patience=3, monitor="mcc", smooth_threshold=False, weight_decay=0),
)


def fitted(model, recipe, fit_data=FIT, validation_data=VALIDATION):
    return jax.device_get(quickly(lambda: fit(model, recipe, KEY, fit_data, validation_data))())


def test_the_best_epoch_and_its_threshold_are_kept():
    outcome = jax.device_get(fit(MODEL, RECIPE, KEY, FIT, VALIDATION))
    assert outcome.best_epoch == np.nanargmax(outcome.scores) > 0
    assert outcome.n_epochs == outcome.best_epoch + 1 + 3 and not outcome.diverged
    assert np.isfinite(outcome.losses).sum() == np.isfinite(outcome.scores).sum() == outcome.n_epochs
    logits = predict_logits(MODEL, outcome.params, VALIDATION[0]).astype(float)
    expected = find_optimal_threshold(VALIDATION[1], special.expit(logits))
    assert (outcome.threshold, outcome.best_score) == pytest.approx(expected, abs=1e-5)


def test_an_equal_score_is_no_improvement():
    outcome = fit(MODEL, dataclasses.replace(RECIPE, lr=0), KEY, FIT, VALIDATION)
    assert (int(outcome.best_epoch), int(outcome.n_epochs)) == (0, 4)


def test_other_numbers_and_folds_of_unequal_size_compile_nothing():
    fit(MODEL, RECIPE, KEY, FIT, VALIDATION)
    other_key = jax.random.key(1)
    with compilations() as seen:
        fit(MODEL, dataclasses.replace(RECIPE, lr=1, weight_decay=1e-3), other_key, table(131), table(45))
        assert not seen
        quickly(lambda x: x + 1)(1.0)
        assert seen


@pytest.mark.parametrize("poisoned", ["lr", "fit rows", "validation rows"])
def test_divergence_is_a_status(poisoned):
    recipe, data = RECIPE, {"fit rows": table(120), "validation rows": table(60)}
    if poisoned == "lr":
        recipe = dataclasses.replace(RECIPE, lr=3e38)
    else:
        data[poisoned][0][7, 1] = np.nan
    outcome = jax.device_get(fit(MODEL, recipe, KEY, *data.values()))
    assert outcome.diverged and (outcome.n_epochs, outcome.best_epoch) == (1, -1)
    assert np.isnan([outcome.best_score, outcome.threshold]).all()


def test_vmapped_seeds_and_learning_rates_equal_fits_one_by_one():
    keys, rates = jax.random.split(KEY, 4), np.array([0.01, 0.01, 0.05, 3e38], np.float32)

    def fit_one(key, lr):
        return fit(MODEL, dataclasses.replace(RECIPE, lr=lr), key, FIT, VALIDATION)

    together = jax.device_get(quickly(jax.vmap(fit_one))(keys, rates))
    assert together.diverged.tolist() == [False, False, False, True]
    assert len(set(together.losses[:3, 0])) == 3
    for lane in range(3):
        alone = fit_one(keys[lane], float(rates[lane]))
        assert_same_trees(alone, jax.tree.map(lambda leaf, lane=lane: leaf[lane], together), atol=1e-5)


def test_frozen_weights_stay_bit_identical_under_shots_dropout_and_decay():
    model = frozen_control(SerialHybrid(Circuit(2, 1), backend=Backend(shots=200), dropout=0.1))
    recipe = Recipe(lr=0.05, batch_size=32, max_epochs=12, weight_decay=0.01, monitor="mcc")
    first, outcome = quickly(
        lambda: (init(model, recipe, KEY, FIT[0]), fit(model, recipe, KEY, FIT, VALIDATION))
    )()
    assert_same_trees(outcome.params["frozen"], first.params["frozen"])
    assert not np.allclose(
        outcome.params["params"]["head"]["kernel"], first.params["params"]["head"]["kernel"]
    )
    assert outcome.best_score > 0.5


def test_each_step_and_each_stream_draws_afresh():
    class Drawing(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            draws = [jax.random.normal(self.make_rng(name), x.shape[:1]) for name in ("dropout", "shots")]
            return self.param("bias", nn.initializers.zeros, ()) + train * (draws[0] - draws[1])

    recipe = Recipe(lr=0, batch_size=120, max_epochs=4, loss="squared_error")
    outcome = fitted(Drawing(), recipe, (FIT[0], np.zeros(120)), (FIT[0], np.zeros(120)))
    assert len(set(outcome.losses)) == 4 and outcome.losses.mean() == pytest.approx(2, abs=0.4)
    assert not outcome.scores.any() and np.isnan(outcome.threshold)


def test_float64_throughout_when_switched_on():
    x = FIT[0].astype(np.float32)
    y = x.astype(float) @ [1.0, -2.0, 0.5] + 1e-9
    recipe = Recipe(
        lr=0.4, loss="squared_error", optimizer=optax.sgd, patience=None, weight_decay=0, averaging=None
    )
    with jax.enable_x64(True):
        outcome = fitted(Linear(), recipe, (x, y), (x, y))
    assert {leaf.dtype for leaf in jax.tree.leaves(outcome) if leaf.dtype.kind == "f"} == {
        np.dtype("float64")
    }
    assert outcome.params["params"]["line"]["bias"][0] == pytest.approx(1e-9, abs=1e-13)


def test_spsa_learns_a_model_that_has_no_gradient():
    class Opaque(Linear):
        def __call__(self, x):
            return jax.lax.stop_gradient(super().__call__(x))

    recipe = Recipe(
        lr=0.05, batch_size=32, max_epochs=60, loss="squared_error", optimizer=SPSA(n_directions=2)
    )
    data = FIT[0], FIT[0] @ [1.0, -2.0, 0.5]
    kernel = fitted(Opaque(), recipe, data, data).params["params"]["line"]["kernel"]
    np.testing.assert_allclose(kernel[:, 0], [1.0, -2.0, 0.5], atol=0.02)


def test_steps_update_batch_statistics_and_honour_an_optimiser_that_goes_by_name():
    class Normalised(nn.Module):
        @nn.compact
        def __call__(self, x, train=False):
            return Linear(3, name="last")(nn.BatchNorm(not train, momentum=0.0, name="norm")(x))

    optimizer = optax.partition(
        {"norm": optax.set_to_zero(), "last": optax.sgd(0.5)}, {"norm": "norm", "last": "last"}
    )
    model, recipe = Normalised(), Recipe(optimizer=optimizer, weight_decay=0.01, loss="focal")
    batch = FIT[0], FIT[0].argmax(axis=1)
    state = first = init(model, recipe, KEY, FIT[0])
    losses = []
    for _ in range(20):
        state, info = step(model, recipe, state, batch)
        losses.append(float(info.loss))
    assert losses[0] == pytest.approx((2 / 3) ** 2 * np.log(3), rel=1e-5) and losses[-1] < losses[0] / 3
    assert not info.diverged and state.n_steps == 20
    assert_same_trees(state.params["params"]["norm"], first.params["params"]["norm"])
    np.testing.assert_allclose(state.params["batch_stats"]["norm"]["mean"], FIT[0].mean(axis=0), atol=1e-6)
    assert step(model, recipe, state, (batch[0] * np.nan, batch[1]))[1].diverged


@pytest.mark.parametrize(
    ("fit_data", "message"),
    [
        ((FIT[0], FIT[1] + 1), "label 2 is not a class code"),
        ((FIT[0], FIT[1][1:]), "one label per row"),
        ((FIT[0][:0], FIT[1][:0]), "at least one row"),
        ((FIT[0][:, :2], FIT[1]), "same columns"),
        ((np.full((120, 3), "a"), FIT[1]), "numbers only"),
        (FIT[0], "a pair"),
        (Rows(*FIT, 100, 50, 50), "room for 1 to 20 rows"),
    ],
)
def test_bad_data_is_refused(fit_data, message):
    with pytest.raises(InputError, match=message):
        fit(MODEL, RECIPE, KEY, fit_data, VALIDATION)
