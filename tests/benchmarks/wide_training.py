"""Train a 64-qubit, 2-layer brickwork model with every ⟨Z⟩, and check the trained circuit's readouts.

    python -m tests.benchmarks.wide_training

The check is independent: each ⟨Z⟩ is computed again on default.qubit, from the gates of its light cone.
"""

import time

import jax
import numpy as np
import pennylane as qml
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import StandardScaler

from hqnn_jax.circuits import Circuit
from hqnn_jax.models import QuantumLayer, SerialHybrid, execution_plan
from hqnn_jax.training import Recipe, train_model
from tests.circuits.reference import plain_gates


def on_default_qubit(gates, wire):
    reached, cone = {wire}, []
    for gate in reversed(gates):
        if reached & set(gate.wires):
            reached |= set(gate.wires)
            cone.insert(0, gate)
    return qml.device("default.qubit").execute(qml.tape.QuantumScript(cone, [qml.expval(qml.Z(wire))]))


def main():
    X, y = load_breast_cancer(return_X_y=True)
    fit, validation, test = np.split(np.random.default_rng(0).permutation(len(y)), [340, 455])
    model = SerialHybrid(Circuit(64, 2, entangler="brickwork"))
    print(execution_plan(model, n_features=30, batch_size=64))
    start = time.process_time()
    data = (X[fit], y[fit]), (X[validation], y[validation])
    recipe = Recipe(max_epochs=20, batch_size=64)
    trained = train_model(model, recipe, jax.random.key(0), *data, preprocess=StandardScaler())
    mcc = matthews_corrcoef(y[test], trained.predict(X[test]))
    print(f"test MCC {mcc:.2f} after {time.process_time() - start:.0f} CPU-seconds, compiling included")

    weights, x = trained.params["params"]["quantum"], np.random.default_rng(1).uniform(-2, 2, (1, 64))
    gates = plain_gates(model.circuit, None, x[0], np.asarray(weights["weights"], float))
    z = QuantumLayer(model.circuit).apply({"params": weights}, x)[0]
    error = np.abs(z - np.array([on_default_qubit(gates, wire) for wire in range(64)])).max()
    print(f"largest error of the 64 readouts {error:.1e}")


if __name__ == "__main__":
    main()
