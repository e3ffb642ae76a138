"""What a real epoch costs beside its bare Adam steps, at the size of a fold of the fraud study.

A real epoch also shuffles, gathers, masks, predicts the validation rows and searches their threshold.
Run `python -m tests.benchmarks.loop_overhead`. Contenders take turns, and medians are quoted.
"""

import functools
import time

import jax
import numpy as np
import optax

from hqnn_jax.models import classical_baseline, published_shnn
from hqnn_jax.training import Recipe, Rows, loop
from hqnn_jax.training.forward import jitted

N_FIT, N_VALIDATION, N_STEPS, ROUNDS = 364_000, 45_000, 1422, 9


def bare_epoch(model, params, batches):
    optimizer = optax.flatten(optax.adam(0.01))

    def loss(params, x, y):
        return optax.sigmoid_binary_cross_entropy(model.apply(params, x), y).mean()

    def step(carry, batch):
        changes, state = optimizer.update(jax.grad(loss)(carry[0], *batch), carry[1])
        return (optax.apply_updates(carry[0], changes), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), batches)[0][0]


def seconds(call):
    start = time.process_time()
    jax.block_until_ready(call())
    return time.process_time() - start


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N_FIT + N_VALIDATION, 8)).astype(np.float32)
    y = (x[:, 0] * x[:, 1] + 0.2 * rng.normal(size=len(x)) > 0).astype(np.int32)
    rows = jax.device_put((Rows.of(x[:N_FIT], y[:N_FIT]), Rows.of(x[N_FIT:], y[N_FIT:])))
    batches = jax.device_put((x[: N_STEPS * 256].reshape(-1, 256, 8), y[: N_STEPS * 256].reshape(-1, 256)))
    recipe, hybrid = Recipe(batch_size=256, averaging=None), published_shnn()
    for name, model in [("shnn", hybrid), ("control", classical_baseline(hybrid, n_features=8))]:
        progress = jitted(loop.start, small=True)(model, recipe, jax.random.key(0), rows[0])
        calls = {
            "bare steps": functools.partial(
                jitted(bare_epoch, small=False), model, progress.best_params, batches
            ),
            "real epoch": functools.partial(
                jitted(loop.advance, small=False), model, recipe, progress, *rows, 1
            ),
        }
        first = [seconds(call) for call in calls.values()]
        later = np.median([[seconds(call) for call in calls.values()] for _ in range(ROUNDS)], axis=0)
        for kind, compiling, running in zip(calls, first - later, later, strict=True):
            print(
                f"{name:8} {kind}: {1e3 * running:6.1f} ms CPU, after {compiling:.1f} s compiling", flush=True
            )


if __name__ == "__main__":
    main()
