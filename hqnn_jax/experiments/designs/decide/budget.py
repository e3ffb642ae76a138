"""The most fits that a dataset gets. It follows from sizes, never from the clock, so runs repeat."""

import math
from collections.abc import Mapping

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.designs.decide.planning import count_fits
from hqnn_jax.experiments.running.cost.estimate import seconds_per_fit
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.records.record import Extent

# Seconds of one core, as the sizes predict them. A whole run then takes under two minutes on two cores.
_SECONDS_OF_WORK = 45
# The sizes say nothing of an estimator's time.
_SECONDS_OF_AN_ESTIMATOR = 0.1
_MOST_FITS = 2000


def fit_limits(experiment: Experiment, first: Mapping[str, Extent], max_fits: int | None) -> dict[str, int]:
    """`max_fits` or its default for each dataset, whose first round has the size in `first`."""
    if max_fits is not None:
        check_count("max_fits", max_fits)
        if max_fits < (least := max(map(count_fits, first.values()))):
            raise InputError(f"The first round takes {least} fits, so max_fits cannot be {max_fits}.")
        return dict.fromkeys(first, max_fits)
    tuning, pair = experiment.tuning, list(experiment.conditions)[:2]
    # A split is tuned once, and has two seeds or more.
    with_trials = 1 + (tuning.trials_per_model * tuning.inner_folds / 2 if tuning else 0)
    limits = {}
    for name, known in seconds_per_fit(experiment).items():
        # On a device outside JAX the time is None.
        seconds = with_trials * sum(known.get(model, _SECONDS_OF_AN_ESTIMATOR) or math.inf for model in pair)
        # However costly, the second round runs whole.
        limits[name] = max(min(2 * int(_SECONDS_OF_WORK / seconds), _MOST_FITS), 4 * count_fits(first[name]))
    return limits
