"""What a step costs inside a run, beside a bare Adam step: python -m tests.benchmarks.loop_overhead

A run also pads, shuffles, gathers, averages the weights and scores the validation rows. Each default circuit
and the first control train on a fold of churn. The two take turns, and the median ratio is quoted.
"""

import time

import jax
import numpy as np
import optax

import hqnn_jax as hq
from hqnn_jax.experiments.running.runner import growing_run
from hqnn_jax.experiments.spec.candidates import default_hybrids
from hqnn_jax.models import classical_baseline
from tests.benchmarks.decide.tables import load

N_STEPS, ROUNDS, SEEDS_PER_ROUND = 1000, 5, 3
MOST_FOR_A_CIRCUIT, MOST_FOR_THE_CONTROL = 1.4, 2


def bare_step(model, batch_size, n_features):
    """A function that gives the seconds of one."""
    x = np.random.default_rng(0).normal(size=(N_STEPS, batch_size, n_features)).astype(np.float32)
    batches, optimizer = jax.device_put((x, np.float32(x[..., 0] > 0))), optax.flatten(optax.adam(0.01))

    def loss(params, x, y):
        return optax.sigmoid_binary_cross_entropy(model.apply(params, x), y).mean()

    def step(carry, batch):
        changes, state = optimizer.update(jax.grad(loss)(carry[0], *batch), carry[1])
        return (optax.apply_updates(carry[0], changes), state), None

    params = jax.jit(model.init)(jax.random.key(0), x[0])
    steps = jax.jit(lambda params, batches: jax.lax.scan(step, (params, optimizer.init(params)), batches)[0])
    jax.block_until_ready(steps(params, batches))

    def seconds():
        start = time.perf_counter()
        jax.block_until_ready(steps(params, batches))
        return (time.perf_counter() - start) / N_STEPS

    return seconds


def measure(model, table):
    def fits(n_seeds):
        conditions = {"model": hq.Condition(model, max_splits=1)}
        return list(rounds.run(hq.Experiment({"churn": table}, conditions, n_seeds=n_seeds)).fits.values())

    with growing_run(n_jobs=1) as rounds:
        [first], times = fits(1), []
        bare = bare_step(model, first.sizes["batch_size"], first.n_features)
        steps_per_epoch = -(-first.sizes["n_rows"] // first.sizes["batch_size"])
        for number in range(1, ROUNDS + 1):
            new = fits(1 + number * SEEDS_PER_ROUND)[-SEEDS_PER_ROUND:]
            n_steps = steps_per_epoch * sum(fit.epochs for fit in new)
            times.append([bare(), sum(fit.seconds for fit in new) / n_steps])
    return *np.median(times, axis=0), np.median([inside / bare for bare, inside in times])


if __name__ == "__main__":
    table, hybrids, on_target = load("churn"), default_hybrids(), []
    models = {f"circuit {number}": hybrid for number, hybrid in enumerate(hybrids, 1)}
    for name, model in (models | {"control": classical_baseline(hybrids[0], n_features=13)}).items():
        bare, inside, ratio = measure(model, table)
        print(
            f"{name:10} bare {1e6 * bare:4.0f} µs, in a run {1e6 * inside:4.0f} µs: {ratio:.2f}×", flush=True
        )
        on_target.append(ratio <= (MOST_FOR_THE_CONTROL if name == "control" else MOST_FOR_A_CIRCUIT))
    assert all(on_target)
