"""Further columns for a classical model: a fixed circuit's readouts, or as many random Fourier features."""

import math
from numbers import Real
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.circuit import AnyCircuit, initial_weights
from hqnn_jax.circuits.execution import plan_run, readouts
from hqnn_jax.circuits.routing import with_route
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK

DEFAULT_CIRCUIT = Circuit(entangler="brickwork", readout="neighbours", init="uniform")
# Every call gets so many rows, so that one compilation serves all.
_ROWS_AT_ONCE = 256


class AppendedFeatures(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """What both maps share: the way from a table's columns to `n_inputs` angles."""

    bandwidth: float | None
    random_state: Any
    n_inputs: Any
    n_added: Any

    def check_settings(self) -> None:
        bandwidth = self.bandwidth
        if bandwidth is not None and not (isinstance(bandwidth, Real) and 0 < float(bandwidth) < math.inf):
            raise InputError(f"bandwidth must be a number above 0, not {bandwidth!r}.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scaling and any reduction. The labels play no part."""
        self.check_settings()
        X, random = validate_data(self, X, dtype=np.float64), check_random_state(self.random_state)
        self.scaler_, width = StandardScaler().fit(X), X.shape[1]
        if width > self.n_inputs:
            scaled = self.scaler_.transform(X)
            variances, directions = np.linalg.eigh(scaled.T @ scaled / len(X))
            variances, directions = variances[::-1][: self.n_inputs], directions[:, ::-1][:, : self.n_inputs]
            # A direction's sign is arbitrary, and one in which no row varies holds only rounding.
            signs = np.sign(directions[abs(directions).argmax(axis=0), range(self.n_inputs)])
            self.mixing_ = directions * signs / np.sqrt(np.where(variances > 1e-9, variances, np.inf))
        else:
            # Further qubits take the columns again in other orders, and so meet other neighbours.
            again = (random.permutation(width) for _ in range(self.n_inputs // width))
            self.mixing_ = np.eye(width)[:, np.concatenate([range(width), *again])[: self.n_inputs]]
        self._draw(random)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The columns of `X`, and after them the new ones."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.hstack([X, self._added((self.bandwidth or 1.0) * self.scaler_.transform(X) @ self.mixing_)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        added = [f"{type(self).__name__.lower()}{index}" for index in range(self.n_added)]
        return np.array([*super().get_feature_names_out(input_features), *added], object)

    def _draw(self, random: np.random.RandomState) -> None:
        raise NotImplementedError

    def _added(self, angles: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class QuantumFeatures(AppendedFeatures):
    """A scikit-learn transformer that appends the readouts of an untrained circuit to a table.

    The standardised columns are the circuit's inputs. A wider table gives its principal components, and the
    columns of a narrower one are used again.

    Args:
        circuit: Its weights are one draw of its `init`. By default it has 8 qubits, two `brickwork` layers
            and the `neighbours` readout.
        bandwidth: What the inputs are multiplied by. None is 1, and lets `decide` choose.
        backend: How the circuit runs.
        random_state: It draws the weights.

    >>> QuantumFeatures(Circuit(2, 1)).fit_transform(np.eye(3)).shape
    (3, 5)
    """

    def __init__(
        self,
        circuit: AnyCircuit | None = None,
        *,
        bandwidth: float | None = None,
        backend: Backend | None = None,
        random_state: Any = 0,
    ) -> None:
        self.circuit = circuit
        self.bandwidth = bandwidth
        self.backend = backend
        self.random_state = random_state

    @property
    def n_inputs(self) -> int:
        return (self.circuit or DEFAULT_CIRCUIT).n_inputs

    @property
    def n_added(self) -> int:
        return (self.circuit or DEFAULT_CIRCUIT).n_readouts

    @property
    def routed_backend(self) -> Backend | None:
        """`backend`, with the route that a record needs to run a named device again."""
        return self.backend and with_route(self.backend, self.circuit or DEFAULT_CIRCUIT)

    def check_settings(self) -> None:
        """Raise unless the circuit can run."""
        super().check_settings()
        if not (isinstance(self.circuit, AnyCircuit | None) and isinstance(self.backend, Backend | None)):
            raise InputError("QuantumFeatures takes a Circuit, such as Circuit(4), and backend=Backend().")
        with PENNYLANE_LOCK:
            plan_run(self.circuit or DEFAULT_CIRCUIT, self.backend or Backend(), self.n_inputs, _ROWS_AT_ONCE)

    def fourier_control(self, draw: int = 0) -> "FourierFeatures":
        """As many random Fourier features of the same inputs."""
        return FourierFeatures(self.n_inputs, self.n_added, bandwidth=self.bandwidth, random_state=draw)

    def _draw(self, random: np.random.RandomState) -> None:
        self.seed_ = int(random.randint(2**31))
        self.weights_ = np.asarray(
            initial_weights(self.circuit or DEFAULT_CIRCUIT, jax.random.key(self.seed_), float)
        )

    def _added(self, angles: np.ndarray) -> np.ndarray:
        circuit, backend, parts = self.circuit or DEFAULT_CIRCUIT, self.backend or Backend(), []
        padded = np.pad(angles, [(0, -len(angles) % _ROWS_AT_ONCE), (0, 0)], mode="edge")
        for index, rows in enumerate(padded.reshape(-1, _ROWS_AT_ONCE, self.n_inputs)):
            key = jax.random.fold_in(jax.random.key(self.seed_), index) if backend.shots else None
            with PENNYLANE_LOCK:
                parts.append(readouts(circuit, backend, rows, self.weights_, None, None, key))
        return np.concatenate(parts)[: len(angles)]


class FourierFeatures(AppendedFeatures):
    """Appends cos(ω·a + b) of the angles a, with normal ω and uniform b (Rahimi and Recht 2007)."""

    def __init__(
        self, n_inputs: int = 8, n_added: int = 15, *, bandwidth: float | None = None, random_state: Any = 0
    ) -> None:
        self.n_inputs = n_inputs
        self.n_added = n_added
        self.bandwidth = bandwidth
        self.random_state = random_state

    def _draw(self, random: np.random.RandomState) -> None:
        # A shallow circuit's readout follows about four inputs, each at a frequency of 1.
        spread = math.sqrt(min(4 / self.n_inputs, 1))
        self.frequencies_ = random.normal(0, spread, (self.n_inputs, self.n_added))
        self.phases_ = random.uniform(0, 2 * np.pi, self.n_added)

    def _added(self, angles: np.ndarray) -> np.ndarray:
        return np.cos(angles @ self.frequencies_ + self.phases_)
