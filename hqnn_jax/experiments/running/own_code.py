"""Whether the user's code still does what it did when a fit was saved.

Its text cannot say, since it may read a global, a file or a database. So what can be traced is known by
its trace, and for the rest a saved fit is trained again.
"""

import hashlib
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits import Circuit, CircuitFunction, Noise
from hqnn_jax.circuits.tracing import traced_digest
from hqnn_jax.records.identity import Tuned
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.description import own_parts
from hqnn_jax.training import Recipe

# Of the largest value. Padding to another size can move the last bits of an output.
_ROUNDING = 1e-5
# On another processor, after one epoch.
_FIRST_EPOCH_ROUNDING = 1e-3

Sample = tuple[FitKey, Tuned, FitRecord]


def behaviour_of(settings: Any) -> str:
    """A digest of what the code in a circuit, a noise model or a recipe does; "" if it holds none."""
    if isinstance(settings, Circuit | CircuitFunction | Noise):
        return settings.digest
    if isinstance(settings, Recipe):
        parts = _schedule(settings.lr), _optimizer(settings.optimizer), _metric(settings.metric)
        return hashlib.sha256(repr(parts).encode()).hexdigest() if any(parts) else ""
    return ""


def digests_in(description: Any) -> list[str]:
    """The digests of `behaviour_of` that a description holds. Format 1 had none."""
    if isinstance(description, dict):
        own = [description["behaviour"]] if {"class", "behaviour"} <= description.keys() else []
        return own + digests_in(list(description.values()))
    items = description if isinstance(description, list) else ()
    return [digest for item in items for digest in digests_in(item)]


def runs_own_code(record: Record, condition: str) -> bool:
    return any(own_parts([record.settings["conditions"][condition], record.trials.get(condition)]))


def traces_own_code(record: Record, condition: str) -> bool:
    """The same for what JAX compiles, which a preprocessing is no part of."""
    settings = record.settings["conditions"][condition]["arguments"]
    return any(own_parts([settings["learner"], settings["recipe"], record.trials.get(condition)]))


def choose_samples(record: Record, condition: str, saved: Iterable[Sample]) -> list[Sample]:
    """Of one condition's fits on one dataset: an outer one, and one of each trial that has its own code."""
    trials = record.trials.get(condition, ()) if record.has_inner_folds() else ()
    wanted = {None, *(place for place, trial in enumerate(trials) if any(own_parts(trial)))}
    first: dict[int | None, Sample] = {}
    for sample in saved:
        key, _, fit = sample
        # A fit that diverged says little, and one that raised is not kept.
        if fit.status != "error" and (key.trial not in first or first[key.trial][2].failed):
            first[key.trial] = sample
        if all(trial in first and not first[trial][2].failed for trial in wanted):
            break
    if None not in first:
        wanted.add(next(iter(first), None))
    return [sample for trial, sample in first.items() if trial in wanted]


def is_same_fit(then: FitRecord, now: FitRecord) -> bool:
    """Whether a fit came out as it was saved, from its first epoch to its threshold."""
    if then.status != now.status or then.swept_logits.keys() != now.swept_logits.keys():
        return False
    names = "test_logits", "validation_logits", "losses", "validation_scores", "threshold"
    pairs = [(getattr(then, name), getattr(now, name)) for name in names]
    pairs += [(logits, now.swept_logits[label]) for label, logits in then.swept_logits.items()]
    pairs += [(then.trial_score, now.trial_score)] * (then.trial_score is not None)
    saved, again = ([trial["score"] for trial in fit.choice.get("trials", ())] for fit in (then, now))
    pairs += [(saved, again)]
    return all(_close(before, after, _ROUNDING) for before, after in pairs)


def begins_alike(then: FitRecord, now: FitRecord) -> bool:
    """The same for a fit from another machine, whose rounding grows with every epoch."""
    if then.failed or now.failed:
        return now.status != "error"
    if then.choice.get("chosen") != now.choice.get("chosen"):
        return True  # Rounding can change a close choice, and the first epochs of two trials say nothing.
    outputs = [fit.losses[:1] if len(then.losses) else fit.test_logits for fit in (then, now)]
    return _close(outputs[0], outputs[1], _FIRST_EPOCH_ROUNDING)


def _close(then: Any, now: Any, share: float) -> bool:
    then, now = np.asarray(then, float), np.asarray(now, float)
    largest = np.abs(then[np.isfinite(then)]).max(initial=0)
    return then.shape == now.shape and np.allclose(then, now, rtol=0, atol=share * largest, equal_nan=True)


def _schedule(lr: Any) -> str:
    return traced_digest(lambda step: lr(step), jax.ShapeDtypeStruct((), jnp.int32)) if callable(lr) else ""


def _optimizer(optimizer: Any) -> str:
    def step(lr: jax.Array, params: Any) -> Any:
        made = optimizer(lr) if callable(optimizer) else optimizer
        return jax.tree.leaves(made.update(params, made.init(params), params))

    if callable(optimizer) or hasattr(optimizer, "update"):
        # One that needs the model's own parameters, or its loss, shows only in a fit.
        with suppress(Exception):
            return traced_digest(step, jax.ShapeDtypeStruct((), float), [jax.ShapeDtypeStruct((2, 3), float)])
    return ""


def _metric(metric: Any) -> str:
    """A metric is NumPy code, and two of them may choose alike in one fit. So it scores some fixed rows."""
    function, scores = getattr(metric, "function", metric), []
    if callable(function):
        y, noise = (np.arange(60) % 3 == 0).astype(int), np.arange(60) * 7 % 11 / 11
        graded = 0.1 + 0.3 * y + 0.5 * noise
        for outputs in ((graded > 0.45).astype(int), graded):
            # It takes one of the two, or neither.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                scores.append(f"{function(y, outputs):.9g}")
    return " ".join(scores)
