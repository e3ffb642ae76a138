"""The most fits that a dataset gets. Sizes and epochs set it, never the clock, so that runs repeat."""

import math
from collections.abc import Mapping

from hqnn_jax.experiments.designs.decide.planning import Question, count_fits
from hqnn_jax.experiments.running.cost import seconds_per_fit
from hqnn_jax.experiments.spec.experiment import Experiment, tuning_trials
from hqnn_jax.records.record import Extent, Record

# Seconds of one core, as the sizes predict them. A whole run then takes about two minutes on two cores.
_SECONDS_OF_WORK = 60
# The sizes say nothing of an estimator's time.
_SECONDS_OF_AN_ESTIMATOR = 0.1
_MOST_FITS = 600


def default_limits(
    experiment: Experiment, record: Record, first: Mapping[Question, Extent]
) -> dict[Question, int]:
    """The most fits for each question, whose first round has the size in `first`."""
    trials, known = tuning_trials(experiment), seconds_per_fit(experiment, record)
    inner_folds = experiment.tuning.inner_folds if experiment.tuning else 0

    def seconds_of(dataset: str, model: str) -> float:
        # A split is tuned once, and has two seeds or more. On a device outside JAX the time is None.
        with_trials = 1 + len(trials.get(model, ())) * inner_folds / 2
        return with_trials * (known[dataset].get(model, _SECONDS_OF_AN_ESTIMATOR) or math.inf)

    limits = {}
    for question, size in first.items():
        seconds = sum(seconds_of(question.dataset, model) for model in question.pair)
        # Whole steps of the first round's size; however costly, the second round runs whole.
        step = count_fits(size)
        limits[question] = step * max(math.ceil(min(2 * _SECONDS_OF_WORK / seconds, _MOST_FITS) / step), 4)
    return limits
