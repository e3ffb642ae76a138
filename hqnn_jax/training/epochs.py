"""The host's loop over epochs. It comes back to Python now and then, so that Ctrl-C is heard."""

import time
from collections.abc import Callable

import jax
import numpy as np

from hqnn_jax.training.core.loop import Progress

_MOST_EPOCHS_AT_ONCE = 1000


def run_epochs(
    advance: Callable[[Progress, int], Progress], progress: Progress, *, seconds_between_pauses: float = 0.0
) -> Progress:
    """Call `advance(progress, until_epoch)` until one fit, or every fit of a batch, is done.

    By default it pauses after each epoch. Where it pauses changes no number.
    """
    until, stride = 0, 1
    while not np.asarray(progress.done).all():
        started, until = time.perf_counter(), until + stride
        progress = jax.block_until_ready(advance(progress, until))
        affordable = stride * seconds_between_pauses / (time.perf_counter() - started)
        stride = int(np.clip(affordable, 1, _MOST_EPOCHS_AT_ONCE))
    return progress
