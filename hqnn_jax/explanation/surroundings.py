"""The classical layers around a hybrid's circuit, as NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC, ParallelHybrid, SerialHybrid
from hqnn_jax.training import TrainedModel


class Dense(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias

    def then(self, later: "Dense") -> "Dense":
        return Dense(self.weights @ later.weights, later(self.bias))


class Surroundings(NamedTuple):
    """`head` takes the readouts. A parallel hybrid's `branch` is two ReLU layers and its part of the head."""

    encoder: Dense | None
    head: Dense
    branch: tuple[Dense, ...] = ()

    @classmethod
    def of(cls, trained: TrainedModel) -> "Surroundings":
        model: Any = trained.model
        if type(model) not in (SerialHybrid, ParallelHybrid, VQC):
            raise InputError(
                f"A formula needs a linear layer after the circuit, which is not known of "
                f"{type(model).__name__}; use a SerialHybrid, a ParallelHybrid or a VQC."
            )
        layers = {
            name: Dense(np.asarray(own["kernel"], np.float64), np.asarray(own["bias"], np.float64))
            for name, own in trained.params["params"].items()
            if name != "quantum"
        }
        head, n_readouts = layers["head"], model.circuit.n_readouts
        if trained.task == "binary" and len(head.bias) == 2:
            head = head.then(Dense(np.array([[-1.0], [1.0]]), np.zeros(1)))
        of_circuit = Dense(head.weights[:n_readouts], head.bias)
        if "hidden_0" not in layers:
            return cls(layers.get("encoder"), of_circuit)
        of_branch = Dense(head.weights[n_readouts:], np.zeros_like(head.bias))
        return cls(layers["encoder"], of_circuit, (layers["hidden_0"], layers["hidden_1"], of_branch))

    def beside_circuit(self, x: np.ndarray) -> np.ndarray:
        """What the branch adds to the outputs for prepared rows."""
        if not self.branch:
            return np.zeros((len(x), len(self.head.bias)))
        first, second, last = self.branch
        return last(np.maximum(second(np.maximum(first(x), 0)), 0))
