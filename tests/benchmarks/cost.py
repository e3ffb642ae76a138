"""The estimated time of a fit against its CPU time: python -m tests.benchmarks.cost."""

import time

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments.running.cost import seconds_per_fit
from hqnn_jax.experiments.running.runner import growing_run
from hqnn_jax.experiments.spec.experiment import MatchedControl
from hqnn_jax.models import SerialHybrid, published_shnn
from hqnn_jax.training import Recipe

PATIENT = Recipe(monitor="loss", batch_size=128, patience=25, max_epochs=200)
CASES = {
    "default": ("digits-8", SerialHybrid(), Recipe()),
    "its control": ("digits-8", MatchedControl(SerialHybrid()), Recipe()),
    "default, patient": ("breast-cancer", SerialHybrid(), PATIENT),
    "published": ("digits-8", published_shnn(), PATIENT),
    "deep": ("breast-cancer", SerialHybrid(Circuit(8, 4)), Recipe()),
}
N_FITS = 4


def main():
    for name, (data, learner, recipe) in CASES.items():
        datasets = {data: hq.load_dataset(data)}
        first, larger = (
            hq.Experiment(datasets, {name: hq.Condition(learner, recipe=recipe, max_splits=count)})
            for count in (1, 1 + N_FITS)
        )
        with growing_run(n_jobs=1) as rounds:
            started = time.process_time()
            rounds.run(first)
            compiled = time.process_time()
            rounds.run(larger)
            measured = (time.process_time() - compiled) / N_FITS
        estimated = seconds_per_fit(larger)[data][name]
        print(
            f"{name:18} estimated {estimated:.2f} s, measured {measured:.2f} s, "
            f"first fit {compiled - started:.0f} s"
        )


if __name__ == "__main__":
    main()
