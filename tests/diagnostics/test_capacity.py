import flax.linen as nn
import numpy as np
import pytest

from hqnn_jax.circuits import Circuit
from hqnn_jax.diagnostics import effective_dimension
from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC, count_parameters

X = np.random.default_rng(0).normal(size=(40, 2))
KAPPA = 1000 / (2 * np.pi * np.log(1000))


def test_an_even_fisher_information_gives_the_closed_form():
    model = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)
    found = effective_dimension(model, np.eye(5), n_samples=1000, weights="init", n_draws=2)
    assert found == pytest.approx(5 * np.log1p(KAPPA) / np.log(KAPPA), rel=1e-5)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_it_equals_the_fisher_information_of_logistic_regression(n_outputs):
    kernel = np.linspace(-1, 2, 2 * n_outputs).reshape(2, -1)
    model = nn.Dense(n_outputs, use_bias=False, kernel_init=nn.initializers.constant(kernel))
    odds = np.exp(X @ kernel)
    chances = odds / (odds.sum(axis=1, keepdims=True) + (n_outputs == 1))
    fisher = sum(
        np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p)) for x, p in zip(X, chances, strict=True)
    )
    scaled = KAPPA * len(fisher) * fisher / np.trace(fisher)
    expected = np.linalg.slogdet(np.eye(len(fisher)) + scaled)[1] / np.log(KAPPA)
    found = effective_dimension(model, X, n_samples=1000, weights="init", n_draws=1)
    assert found == pytest.approx(expected, rel=1e-4)


def test_inert_weights_of_a_circuit_add_nothing():
    model = VQC(Circuit(2, 1))
    total, live = count_parameters(model, n_features=2)
    assert live / 2 < effective_dimension(model, X, n_samples=10**8, n_draws=5) < live < total


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="raise n_samples"):
        effective_dimension(nn.Dense(1), X, n_samples=73)
