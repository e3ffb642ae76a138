"""Five models of Bowles, Ahmed and Schuld 2024, "Better than classical?", against their published accuracies.

Run `python -m tests.benchmarks.published_results RESULTS.csv [--models ...] [--features 2-8] [--out FILE]`.

RESULTS.csv is made from the results in XanaduAI/qml-benchmarks (Apache-2.0), with the columns dataset, model,
best_settings (as in "C=1.0; repeats=1"), test_accuracy, sd_over_5_seeds and grid_hours. The tables are
generated here. The two fidelity kernels repeat the grid search, and the others run at the published settings,
with the same random numbers. Small tables come first. With --out, finished rows are kept, and a later run
adds to them.
"""

import argparse
import functools
import itertools
import time
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pennylane as qml
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from hqnn_jax.circuits import CircuitFunction
from hqnn_jax.kernels import bloch_vectors, fidelity_kernel
from hqnn_jax.models import QuantumLayer

N_ROWS, MOST_FEATURES, MANIFOLD = 300, 20, 6
COSTS = (0.1, 1, 10, 100)
SEEDS = range(5)
BATCH, WINDOW, MOST_STEPS = 32, 200, 10_000
TRAIN, TEST = np.arange(240), np.arange(240, N_ROWS)
# Published accuracies have four decimals.
ROUNDING = 1e-4


class Table(NamedTuple):
    """The training rows, and then the test rows. Labels are ±1."""

    x: np.ndarray
    y: np.ndarray

    def angles(self, rows=TRAIN):
        return MinMaxScaler((-np.pi / 2, np.pi / 2)).fit(self.x[rows]).transform(self.x)


def linearly_separable(rng, d):
    x = 2 * rng.rand(2 * N_ROWS, d) - 1
    x = x[np.abs(x.sum(axis=1)) > 0.02 * d][:N_ROWS]
    return x, np.where(x.sum(axis=1) > 0, -1, 1)


def hidden_manifold(rng, d):
    embedding, hidden = rng.normal(size=(MANIFOLD, d)), rng.normal(size=(N_ROWS, MANIFOLD))
    x = np.tanh(hidden @ embedding / np.sqrt(MANIFOLD) - (2 * rng.uniform(size=d) - 1))
    first, second = rng.normal(size=(MANIFOLD, MANIFOLD)), rng.normal(size=MANIFOLD)
    scores = np.tanh(hidden @ first.T) @ second
    return x, np.where(scores < np.median(scores), -1, 1)


def tables():
    """One generator serves a whole family, splits included, so every size must be drawn in turn."""
    families = [
        ("linearly_separable_{}d", 42, linearly_separable),
        ("hidden_manifold-6manifold-{}d", 3, hidden_manifold),
    ]
    for name, seed, draw in families:
        rng = np.random.RandomState(seed)
        for d in range(2, MOST_FEATURES + 1):
            parts = train_test_split(*draw(rng, d), test_size=0.2, random_state=rng)
            yield name.format(d), Table(np.vstack(parts[:2]), np.concatenate(parts[2:]))


def svm_accuracy(gram, y, fit, scored, cost):
    svm = SVC(kernel="precomputed", C=cost).fit(gram[np.ix_(fit, fit)], y[fit])
    return np.mean(svm.predict(gram[np.ix_(scored, fit)]) == y[scored])


def grid_search(kernel, depth_name, depths, table, published):
    """Each fold has a scaling of its own, and so a Gram matrix of its own, which serves every C."""

    def gram(depth, rows):
        with jax.enable_x64(True):
            return np.asarray(kernel(table.angles(rows), depth))

    scores = {trial: [] for trial in itertools.product(COSTS, depths)}
    for depth, (fit, scored) in itertools.product(depths, StratifiedKFold(5).split(TRAIN, table.y[TRAIN])):
        matrix = gram(depth, fit)
        for cost in COSTS:
            scores[cost, depth].append(svm_accuracy(matrix, table.y, fit, scored, cost))
    ours, theirs = (
        max(scores, key=lambda trial: np.mean(scores[trial])),
        (published["C"], published[depth_name]),
    )
    tested = {t: svm_accuracy(gram(int(t[1]), TRAIN), table.y, TRAIN, TEST, t[0]) for t in {ours, theirs}}
    remark = (
        f"C={ours[0]}, {depth_name}={ours[1]} won with {np.mean(scores[ours]):.4f} on the folds; theirs has "
        f"{np.mean(scores[theirs]):.4f} there, and {tested[theirs]:.4f} on the test rows"
    )
    return [tested[ours]], "" if ours == theirs else remark


def padded(x, *widths):
    """A column of zeros changes none of these kernels, so tables of several sizes can share a compilation."""
    width = next((width for width in widths if width >= x.shape[1]), x.shape[1])
    return np.pad(x, [(0, 0), (0, width - x.shape[1])])


@functools.cache
def published_iqp(repeats):
    """Older PennyLane kept the pairs of `IQPEmbedding` in an iterator, so only the first repeat had any."""

    def encode(row, wires):
        qml.IQPEmbedding(row, wires)
        for _ in range(repeats - 1):
            for wire in wires:
                qml.Hadamard(wire)
            qml.AngleEmbedding(row, wires, rotation="Z")

    return encode


def iqp_kernel(x, repeats):
    return fidelity_kernel(published_iqp(repeats), padded(x, 8, 10, 12))


def tilted_rotations(row, wires):
    qml.AngleEmbedding(np.full(len(wires), np.pi / 4), wires, rotation="X")
    qml.AngleEmbedding(row, wires, rotation="Y")


def separable_kernel(x, layers):
    return fidelity_kernel(tilted_rotations, padded(x, MOST_FEATURES), repeats=layers)


@functools.cache
def heisenberg_circuit(d, steps):
    def evolve(x, weights, wires):
        for wire in wires:
            qml.Rot(*weights[wire], wire)
        for _, j, gate in itertools.product(range(steps), range(d), [qml.IsingXX, qml.IsingYY, qml.IsingZZ]):
            gate(x[j], [j, j + 1])

    return CircuitFunction(evolve, n_qubits=d + 1, n_inputs=d, weight_shape=(d + 1, 3))


def projected_model(table, published):
    """It is an RBF kernel of the Bloch vectors, whose variance is taken from the training rows."""
    d, steps = table.x.shape[1], int(published["trotter_steps"])
    x, duration = padded(table.angles(), 6, 10), published["t"] * d / steps
    circuit, accuracies = heisenberg_circuit(x.shape[1], steps), []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        rng.integers(100_000)  # The published runs drew a seed for their SVM first.
        start = rng.uniform(0, 2 * np.pi, circuit.weight_shape)
        vectors = np.asarray(bloch_vectors(circuit, x, bandwidth=duration, weights=start))
        vectors = vectors[:, : d + 1].reshape(N_ROWS, -1)
        svm = SVC(C=published["C"], gamma=published["gamma_factor"] / (d * vectors[TRAIN].var()))
        accuracies.append(svm.fit(vectors[TRAIN], table.y[TRAIN]).score(vectors[TEST], table.y[TEST]))
    return accuracies, ""


def has_settled(count, losses):
    earlier, later = jnp.split(losses, 2)
    return (count > 2 * WINDOW) & (abs(later.mean() - earlier.mean()) <= later.std() / (2 * WINDOW**0.5))


def published_draws(start, seed):
    """The first weights and the batches of a published run: each draw has a key of its own, from NumPy."""
    rng = np.random.default_rng(seed)

    def keys(count):
        return jax.vmap(jax.random.key)(rng.integers(1_000_000, size=count))

    # They ran in 64 bits, on a JAX that still had its older random numbers.
    with jax.enable_x64(True), jax.threefry_partitionable(False):
        params = jax.tree.map(np.float32, start(lambda: keys(1)[0]))
        batches = jax.vmap(lambda key: jax.random.choice(key, TRAIN, (BATCH,)))(keys(MOST_STEPS))
    return params, np.asarray(batches)


def trainer(start, score, loss):
    """A function from a seed, a rate and a table to the test accuracy after training with Adam."""

    def objective(params, x, y):
        scores = score(params, x)
        return loss(y * scores).mean(), scores

    @jax.jit
    def descend(params, rate, x, y, most_steps):
        """The parameters after steps on these batches, and the scores that the last step began with."""
        adam = optax.adam(rate)

        def step(state):
            count, losses, moments, params, _ = state
            (value, scores), slopes = jax.value_and_grad(objective, has_aux=True)(params, x[count], y[count])
            change, moments = adam.update(slopes, moments)
            return (
                count + 1,
                jnp.append(losses[1:], value),
                moments,
                optax.apply_updates(params, change),
                scores,
            )

        first = 0, jnp.zeros(2 * WINDOW), adam.init(params), params, jnp.zeros(BATCH)
        return jax.lax.while_loop(lambda s: (s[0] < most_steps) & ~has_settled(*s[:2]), step, first)[-2:]

    def train(seed, rate, x, y):
        params, batches = published_draws(start, seed)
        params = descend(params, rate, x[batches], y[batches], MOST_STEPS)[0]
        # One step whose update is dropped gives test scores, without compiling the circuit again.
        parts = (np.broadcast_to(rows, batches.shape) for rows in np.resize(TEST, (2, BATCH)))
        scores = np.concatenate([descend(params, rate, x[rows], y[rows], 1)[1] for rows in parts])
        return np.mean(y[TEST] * scores[: len(TEST)] > 0)

    return train


def random_angles(key, circuit):
    return 2 * np.pi * jax.random.uniform(key, circuit.weight_shape)


def readouts(circuit, weights, x):
    return QuantumLayer(circuit).apply({"params": {"weights": weights}}, x)


@functools.lru_cache(maxsize=2)
def dressed_trainer(d, layers):
    def gates(x, weights, wires):
        for wire in wires:
            qml.Hadamard(wire)
        qml.AngleEmbedding(x, wires, rotation="Y")
        qml.BasicEntanglerLayers(weights, wires, rotation=qml.RY)

    circuit = CircuitFunction(gates, n_qubits=d, weight_shape=(layers, d))

    def start(new_key):
        weights = random_angles(new_key(), circuit)
        return weights, *(jax.random.normal(new_key(), (outputs, d)) / d for outputs in (d, 2))

    def score(params, x):
        weights, encoder, head = params
        return readouts(circuit, weights, np.pi / 2 * jnp.tanh(x @ encoder.T)) @ (head[1] - head[0])

    return trainer(start, score, lambda margin: jax.nn.softplus(-margin))


@functools.lru_cache(maxsize=2)
def variational_trainer(d, layers, repeats):
    def gates(x, weights, wires):
        published_iqp(repeats)(x, wires)
        qml.StronglyEntanglingLayers(weights, wires, imprimitive=qml.CZ)
        return qml.expval(qml.Z(0) @ qml.Z(1))

    circuit = CircuitFunction(gates, n_qubits=d, weight_shape=(layers, d, 3))
    return trainer(
        lambda new_key: random_angles(new_key(), circuit),
        lambda weights, x: readouts(circuit, weights, x)[:, 0],
        lambda margin: (1 - margin) / 2,
    )


def over_seeds(train, x, y, published):
    return [train(seed, published["learning_rate"], x, y) for seed in SEEDS], ""


def dressed_model(table, published):
    train = dressed_trainer(table.x.shape[1], int(published["n_layers"]))
    return over_seeds(train, StandardScaler().fit(table.x[TRAIN]).transform(table.x), table.y, published)


def variational_model(table, published):
    train = variational_trainer(table.x.shape[1], int(published["n_layers"]), int(published["repeats"]))
    return over_seeds(train, table.angles(), table.y, published)


MODELS = {
    "iqp-kernel": ("IQPKernelClassifier", functools.partial(grid_search, iqp_kernel, "repeats", (1, 5, 10))),
    "separable-kernel": (
        "SeparableKernelClassifier",
        functools.partial(grid_search, separable_kernel, "encoding_layers", (1, 3, 5, 10)),
    ),
    "projected-kernel": ("ProjectedQuantumKernel", projected_model),
    "dressed": ("DressedQuantumCircuitClassifier", dressed_model),
    "iqp-variational": ("IQPVariationalClassifier", variational_model),
}


def measured(model, table, entry):
    settings = {k: float(v) for k, v in (pair.split("=") for pair in entry.best_settings.split("; "))}
    started = time.process_time()
    accuracies, remark = MODELS[model][1](table, settings)
    return {
        "model": model,
        "dataset": entry.dataset,
        "ours": round(float(np.mean(accuracies)), 4),
        "theirs": entry.test_accuracy,
        "their_sd": entry.sd_over_5_seeds,
        "cpu_seconds": round(time.process_time() - started, 1),
        "their_hours": entry.grid_hours,
        "remark": remark,
    }


def summary(rows, published):
    gap = (rows.ours - rows.theirs).abs()
    rows = rows.assign(equal=gap < ROUNDING, near=gap < rows.their_sd.clip(lower=0.03) + ROUNDING)
    totals = dict.fromkeys(["equal", "near", "cpu_seconds", "their_hours"], "sum")
    table = rows.groupby("model").agg({"dataset": "size", "ours": "mean", "theirs": "mean", **totals})
    counts = [(published.model == MODELS[model][0]).sum() for model in table.index]
    return table.rename(columns={"dataset": "tables"}).assign(published=counts).round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--features", default=f"2-{MOST_FEATURES}", help="the least and the most, as in 2-8")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    published, generated = pd.read_csv(options.results), dict(tables())
    least, most = map(int, options.features.split("-"))
    rows = pd.read_csv(options.out).to_dict("records") if options.out and options.out.exists() else []
    for d, model in itertools.product(range(least, most + 1), options.models):
        for entry in published[published.model == MODELS[model][0]].itertuples():
            table = generated[entry.dataset]
            is_done = any((row["model"], row["dataset"]) == (model, entry.dataset) for row in rows)
            if table.x.shape[1] == d and not is_done:
                rows.append(measured(model, table, entry))
                print(*rows[-1].values(), sep="\t", flush=True)
                if options.out:
                    pd.DataFrame(rows).to_csv(options.out, index=False)
    print(summary(pd.DataFrame(rows), published) if rows else "Nothing was published for this choice.")


if __name__ == "__main__":
    main()
