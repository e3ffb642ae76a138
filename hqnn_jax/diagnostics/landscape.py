"""Statistics of a circuit or a model over random weights."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import special

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.circuit import AnyCircuit, initial_spread, initial_weights, starts_normal
from hqnn_jax.circuits.execution import noisy_operations, plan_run, readouts
from hqnn_jax.circuits.gates import simulated
from hqnn_jax.circuits.inert import reach
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.models.inspection import LayerUse, only_layer, trace_layout
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.simulation.device import JaxDevice
from hqnn_jax.training.forward import initial_variables, jitted, mode, random_streams
from hqnn_jax.training.model import as_table
from hqnn_jax.training.rows import check_finite

MAX_STATE_QUBITS = 16
_CHUNK_BYTES = 2**27


def gradient_variance(
    model: nn.Module | AnyCircuit,
    *,
    weights: str = "init",
    n_draws: int = 200,
    seed: int = 0,
    n_features: int | None = None,
) -> float:
    """The variance of the summed readouts' gradient over random draws, averaged over the live weights.

    Inputs are uniform in ±π. `weights` is "init" for the circuit's own start, or "uniform" for ±π, as in the
    literature on barren plateaus. The backend's noise counts, and its shots do not. It is 0 with no live
    weight.
    """
    check_choice("weights", weights, ["init", "uniform"])
    return layer_gradient_variance(only_layer(model, n_features), weights, n_draws, seed)


def layer_gradient_variance(layer: LayerUse, weights: str, n_draws: int, seed: int) -> float:
    """`gradient_variance` of one layer."""
    circuit, backend = layer.circuit, Backend(noise=layer.backend.noise)
    x, drawn = _draws(layer, n_draws, seed)
    if weights == "init" and starts_normal(circuit):
        drawn = initial_spread(circuit) * np.random.default_rng(seed).normal(size=drawn.shape)
    elif weights == "init":
        keys = jax.random.split(jax.random.key(seed), n_draws)
        drawn = np.asarray(jax.vmap(lambda key: initial_weights(circuit, key, float))(keys))
    memory = plan_run(circuit, backend, layer.n_inputs, 1).memory_bytes
    live = reach(circuit, layer.n_inputs).live_weights
    if not live.any():
        return 0.0
    gradient = jax.grad(lambda x, weights: readouts(circuit, backend, x[None], weights).sum(), argnums=1)
    return float(_over_draws(gradient, memory, x, drawn).var(axis=0, ddof=1)[live].mean())


def expressibility(
    model: nn.Module | AnyCircuit,
    *,
    n_draws: int = 2000,
    n_bins: int = 75,
    seed: int = 0,
    n_features: int | None = None,
) -> float:
    """How far the circuit's states are from uniformly random ones; 0 is the most expressive.

    It is the Kullback–Leibler divergence of the fidelities of `n_draws` pairs of noise-free states from those
    of Haar-random states (Sim, Johnson and Aspuru-Guzik, 2019). Weights and inputs are uniform in ±π.
    """
    check_count("n_bins", n_bins, least=2)
    layer = only_layer(model, n_features)
    state, memory = _state_function(layer)
    check_count("n_draws", n_draws, least=2)
    pairs = [part.reshape(n_draws, 2, *part.shape[1:]) for part in _draws(layer, 2 * n_draws, seed)]

    def fidelity(x: jax.Array, weights: jax.Array) -> jax.Array:
        first, second = jax.vmap(state)(x, weights)
        return jnp.abs(jnp.sum(first.conj() * second)) ** 2

    counts, edges = np.histogram(_over_draws(fidelity, 2 * memory, *pairs).clip(0, 1), n_bins, (0, 1))
    # Haar's P(F > f) is (1 − f)^(N − 1). In logarithms, the far bins of a wide circuit do not round to 0.
    above = np.append((2**layer.circuit.n_qubits - 1) * np.log1p(-edges[:-1]), -np.inf)
    log_haar = above[:-1] + np.log(-np.expm1(np.diff(above)))
    shares = counts[counts > 0] / n_draws
    return float(shares @ (np.log(shares) - log_haar[counts > 0]))


def entangling_capability(
    model: nn.Module | AnyCircuit, *, n_draws: int = 500, seed: int = 0, n_features: int | None = None
) -> float:
    """The mean Meyer–Wallach entanglement of the noise-free states: 0 for product states, 1 for GHZ.

    Weights and inputs are uniform in ±π.
    """
    layer = only_layer(model, n_features)
    state, memory = _state_function(layer)
    values = _over_draws(lambda *draw: meyer_wallach(state(*draw)), memory, *_draws(layer, n_draws, seed))
    return float(values.mean().clip(0, 1))


def meyer_wallach(state: Any) -> Any:
    """Twice the mean impurity of the single wires of a NumPy or JAX state vector."""
    n_wires, total = state.size.bit_length() - 1, 0
    for wire in range(n_wires):
        zero, one = (state.reshape(2**wire, 2, -1)[:, bit] for bit in (0, 1))
        # For one qubit, 1 − Tr ρ² is 2·det ρ.
        total += (abs(zero) ** 2).sum() * (abs(one) ** 2).sum() - abs((zero * one.conj()).sum()) ** 2
    return 4 * total / n_wires


def _draws(layer: LayerUse, n_draws: int, seed: int) -> list[np.ndarray]:
    check_count("n_draws", n_draws, least=2)
    rng = np.random.default_rng([seed, 1])
    shapes = [(layer.n_inputs,), layer.circuit.weight_shape]
    return [rng.uniform(-np.pi, np.pi, (n_draws, *shape)) for shape in shapes]


def _state_function(layer: LayerUse) -> tuple[Callable[..., jax.Array], int]:
    """The state for one row and one set of weights, and the memory that it takes."""
    circuit = layer.circuit
    if circuit.n_qubits > MAX_STATE_QUBITS:
        raise InputError(
            f"This statistic needs whole states, so it stops at {MAX_STATE_QUBITS} qubits, and the circuit "
            f"has {circuit.n_qubits}; measure a narrower circuit of the same design."
        )

    def state(x: jax.Array, weights: jax.Array) -> Any:
        return simulated(JaxDevice(circuit.n_qubits), noisy_operations(circuit, None, x, weights))

    return state, 128 * 2**circuit.n_qubits


def _over_draws(function: Callable[..., jax.Array], memory: int, *draws: np.ndarray) -> np.ndarray:
    """`function` vmapped over the draws, in equal chunks that keep within a fixed memory."""
    n_draws = len(draws[0])
    most = int(np.clip(_CHUNK_BYTES // max(memory, 1), 1, n_draws))
    chunk = next(size for size in range(most, 0, -1) if n_draws % size == 0)
    mapped = jitted(_mapped, small=memory * n_draws <= 8 * _CHUNK_BYTES, n_static=2)
    return np.asarray(mapped(function, chunk, draws), np.float64)


def _mapped(function: Callable[..., jax.Array], chunk: int, draws: Any) -> jax.Array:
    return jax.lax.map(lambda draw: function(*draw), draws, batch_size=chunk)


MAX_PARAMETERS = 5_000
_ROWS_AT_ONCE = 32


def effective_dimension(
    model: nn.Module,
    X: Any,
    *,
    n_samples: int | None = None,
    gamma: float = 1.0,
    weights: str = "uniform",
    n_draws: int = 100,
    seed: int = 0,
) -> float:
    """The effective dimension of a classifier (Abbas et al. 2021). Compare it with its parameter count.

    Args:
        model: Any Linen module that returns logits.
        X: Prepared rows, over which the Fisher information is averaged. A few hundred are enough.
        n_samples: The size of the table that the model is meant for; by default that of `X`.
        gamma: The constant in κ = gamma · n / (2π ln n), in (0, 1]. κ must be at least e.
        weights: "uniform" draws every parameter from ±1, and "init" from the model's own start.
    """
    x = as_table(X)
    check_finite("X", x)
    check_choice("weights", weights, ["init", "uniform"])
    check_count("n_draws", n_draws)
    kappa = _kappa(len(x) if n_samples is None else n_samples, gamma)
    size = trace_layout(model, x.shape[1]).n_parameters
    check_count("The model's number of parameters", size, most=MAX_PARAMETERS)
    keys = jax.random.split(jax.random.key(seed), n_draws)
    spectra = np.array([_spectrum(_fisher_factor(model, weights, key, x), size) for key in keys])
    mean_trace = spectra.sum(axis=1).mean()
    if not mean_trace:
        return 0.0
    log_volumes = np.log1p(kappa * size * spectra / mean_trace).sum(axis=1) / 2
    return float(2 * (special.logsumexp(log_volumes) - math.log(n_draws)) / math.log(kappa))


def _kappa(n_samples: int, gamma: float) -> float:
    check_count("n_samples", n_samples)
    if not isinstance(gamma, Real) or not 0 < float(gamma) <= 1:
        raise InputError(f"gamma must be above 0 and at most 1, not {gamma!r}.")
    kappa = gamma * n_samples / (2 * math.pi * math.log(max(n_samples, 2)))
    if kappa < math.e:
        raise InputError(
            f"The effective dimension needs κ of at least e, and {n_samples:,} rows give {kappa:.2g}; "
            "raise n_samples (74 is enough with gamma=1)."
        )
    return kappa


def _spectrum(factor: jax.Array, size: int) -> np.ndarray:
    """The Fisher information's eigenvalues, as squared singular values, so that small ones stay exact."""
    if not np.isfinite(factor).all():
        raise InputError("The model's gradients are not finite on these rows; scale the features.")
    values = np.linalg.svd(np.asarray(factor, np.float64), compute_uv=False) ** 2
    return np.pad(values, (0, size - len(values)))


def _factor(model: nn.Module, weights: str, key: jax.Array, x: jax.Array) -> jax.Array:
    """A matrix G of one row for each row and class, such that GᵀG is the Fisher information."""
    start_key, uniform_key, stream_key = jax.random.split(key, 3)
    variables = initial_variables(model, start_key, x[:1])
    point, unravel = ravel_pytree(variables["params"])
    if weights == "uniform":
        point = jax.random.uniform(uniform_key, point.shape, point.dtype, -1, 1)

    def logits(point: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        drawn, options = variables | {"params": unravel(point)}, mode(model, train=False)
        outputs: Any = model.apply(drawn, row[None], rngs=random_streams(stream_key), **options)
        return outputs.ravel(), outputs.ravel()

    def of_row(row: jax.Array) -> jax.Array:
        slopes, z = jax.jacrev(logits, has_aux=True)(point, row)
        if len(z) == 1:
            return jnp.sqrt(jax.nn.sigmoid(z) * jax.nn.sigmoid(-z)) * slopes
        p = jax.nn.softmax(z)[:, None]
        return jnp.sqrt(p) * (slopes - (p * slopes).sum(axis=0))

    # Equal chunks let the circuit be compiled once.
    padded = jnp.resize(x, (-(-len(x) // _ROWS_AT_ONCE) * _ROWS_AT_ONCE, x.shape[1]))
    rows = jax.lax.map(of_row, padded, batch_size=_ROWS_AT_ONCE)[: len(x)]
    return rows.reshape(-1, len(point)) / math.sqrt(len(x))


_fisher_factor = BoundedJit(_factor, static_argnums=(0, 1))
