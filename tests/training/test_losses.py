import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from hqnn_jax.errors import InputError
from hqnn_jax.training import focal_loss, squared_error, weighted_cross_entropy
from tests.training.samples import quickly

RNG = np.random.default_rng(0)
Z, Y = 3 * RNG.normal(size=40), (RNG.random(40) < 0.3).astype(int)
Z3, Y3 = 3 * RNG.normal(size=(40, 3)), RNG.choice(3, 40, p=[0.6, 0.3, 0.1])


def test_binary_losses_equal_optax_and_scikit_learn():
    focal, expected, plain, weighted, summed = quickly(
        lambda z, y: (
            focal_loss(z, y, reduction="none"),
            optax.sigmoid_focal_loss(z, y, alpha=0.25, gamma=2.0),
            weighted_cross_entropy(z[:, None], y),
            weighted_cross_entropy(z, y, pos_weight=4.0, reduction="sum"),
            focal_loss(z, y, reduction="sum"),
        )
    )(Z, Y)
    np.testing.assert_allclose(focal, expected, rtol=1e-4, atol=1e-9)
    assert float(summed) == pytest.approx(np.sum(np.asarray(expected)), rel=1e-5)
    assert float(plain) == pytest.approx(log_loss(Y, special.expit(Z)), rel=1e-5)
    total = log_loss(Y, special.expit(Z), sample_weight=1 + 3 * Y, normalize=False)
    assert float(weighted) == pytest.approx(total, rel=1e-5)


def test_multiclass_losses_follow_their_formulas():
    p = special.softmax(Z3, axis=1)[np.arange(40), Y3]
    focal, balanced, partial = quickly(
        lambda z, y: (
            focal_loss(z, y, gamma=1.5, alpha=[1, 2, 3], reduction="none"),
            weighted_cross_entropy(z, y, class_weights="balanced", reduction="none"),
            weighted_cross_entropy(z, y, class_weights={2: 5.0}, reduction="none"),
        )
    )(Z3, Y3)
    np.testing.assert_allclose(focal, -(Y3 + 1) * (1 - p) ** 1.5 * np.log(p), rtol=1e-4)
    np.testing.assert_allclose(balanced, -compute_sample_weight("balanced", Y3) * np.log(p), rtol=1e-4)
    np.testing.assert_allclose(partial, -np.where(Y3 == 2, 5, 1) * np.log(p), rtol=1e-4)


@pytest.mark.parametrize(("z", "y", "weights"), [(Z, Y, [0.75, 0.25]), (Z3, Y3, [1.0, 2.0, 3.0])])
def test_gamma_zero_is_exactly_weighted_cross_entropy(z, y, weights):
    options = {"class_weights": weights, "reduction": "none"}
    both = quickly(
        lambda z, g: (focal_loss(z, y, gamma=g, **options), weighted_cross_entropy(z, y, **options))
    )
    np.testing.assert_array_equal(*both(z, 0.0))


def test_an_absent_class_leaves_the_other_weights_finite():
    y = np.array([0, 0, 0, 2])
    loss = quickly(lambda z: weighted_cross_entropy(z, y, class_weights="inverse", reduction="none"))
    np.testing.assert_allclose(
        np.asarray(loss(np.zeros((4, 3)))) / np.log(3), [0.5, 0.5, 0.5, 1.5], rtol=1e-6
    )


def test_gradients_are_finite_at_saturated_logits_even_below_gamma_one():
    z, y = np.array([-1e4, -90, 0, 90, 1e4] * 2, np.float32), np.repeat([0, 1], 5)

    def total(z):
        return focal_loss(z, y, gamma=0.5) + focal_loss(jnp.stack([z, -z, 0 * z], 1), y, gamma=0.5)

    value, gradient = quickly(jax.value_and_grad(total))(z)
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_squared_error():
    assert float(squared_error([1.0, 2.0], [0.0, 5.0])) == 5
    with pytest.raises(InputError, match="one output per target"):
        squared_error(np.zeros((2, 1)), np.zeros(2))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (Y + 1, {}, "label 2 is not a class code"),
        (2 * Y - 1, {}, "label -1"),
        (Y[1:], {}, "one label per row"),
        (Y, {"class_weights": [1, 2, 3]}, "3 class weights for 2"),
        (Y, {"class_weights": {2: 1.0}}, "class 2"),
        (Y, {"class_weights": [1, 2], "pos_weight": 2}, "pos_weight"),
        (Y, {"reduction": "avg"}, "Unknown reduction"),
    ],
)
def test_bad_input_is_refused(labels, options, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(lambda z: weighted_cross_entropy(z, labels, **options), Z)
