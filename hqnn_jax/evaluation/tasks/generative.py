"""Distances between a model's distribution over outcomes and a target's."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import as_numbers, check_same_length, refuse_where
from hqnn_jax.evaluation.significance.ties import ROUND_OFF
from hqnn_jax.evaluation.tasks.scores import Scores

# Probabilities or counts: by outcome number, or under each outcome's bitstring.
Distribution = ArrayLike | Mapping[Any, float]

_FAR = 0.5


def generative(p_model: Distribution, q_target: Distribution) -> Scores:
    """Distances between two distributions, each an array or {bitstring: count}, and each scaled to sum to 1.

    Divergences are in nats. `support_coverage` is the share of the target's outcomes that the model can
    produce. Against an array, a bitstring is an index with its first bit the most significant.
    A pandas column names its outcomes in its index. `n_samples` counts the outcomes.

    >>> scores = generative({"00": 75, "11": 25}, [0.5, 0, 0, 0.5])
    >>> scores.primary, scores.score, scores["support_coverage"]
    ('total_variation', 0.25, 1.0)
    """
    p, q = _aligned(p_model, q_target)
    js = max(0.0, float(np.sum(special.rel_entr(2 * p, p + q) + special.rel_entr(2 * q, p + q))) / 4)
    values = {
        "total_variation": float(np.abs(p - q).sum() / 2),
        "hellinger": math.sqrt(np.sum((np.sqrt(p) - np.sqrt(q)) ** 2) / 2),
        "js_divergence": js,
        "js_distance": math.sqrt(js),
        "kl_model_target": max(0.0, float(special.rel_entr(p, q).sum())),
        "kl_target_model": max(0.0, float(special.rel_entr(q, p).sum())),
        "support_coverage": float(np.mean(p[q > 0] > 0)),
    }
    notes = []
    missed = q[(q > 0) & (p == 0)]
    if missed.size:
        notes.append(
            f"The model misses {missed.size} of the target's {np.count_nonzero(q)} outcomes "
            f"({missed.sum():.1%} of its mass), so kl_target_model is infinite; read total_variation."
        )
    if values["total_variation"] > _FAR:
        notes.append(f"Total variation is {values['total_variation']:.3f}: most of the mass is misplaced.")
    return Scores("generative", values, "total_variation", p.size, tuple(notes))


def _aligned(p_model: Distribution, q_target: Distribution) -> tuple[np.ndarray, np.ndarray]:
    (p_outcomes, p), (q_outcomes, q) = _read("p_model", p_model), _read("q_target", q_target)
    if p_outcomes and q_outcomes:
        return _on_shared_outcomes(p_outcomes, p, q_outcomes, q)
    if p_outcomes:
        p = _as_vector(p_outcomes, p, q.size)
    if q_outcomes:
        q = _as_vector(q_outcomes, q, p.size)
    check_same_length(p_model=p, q_target=q)
    return p, q


def _read(name: str, distribution: Any) -> tuple[list, np.ndarray]:
    """The outcomes, if they are named, and their probabilities."""
    # A pandas column from value_counts() is in order of frequency, so it is matched by its index too.
    named = dict(distribution) if hasattr(distribution, "keys") else {}
    weights = as_numbers(name, list(named.values()) if isinstance(distribution, Mapping) else distribution)
    refuse_where(weights < -ROUND_OFF * weights.max(), name, "negative")
    if weights.max() <= 0:
        raise InputError(f"{name} sums to zero; pass probabilities or counts.")
    weights = np.maximum(weights, 0)
    # Some toolkits put a space between registers.
    outcomes = [key.replace(" ", "") if isinstance(key, str) else key for key in named]
    if named and len(set(outcomes)) < weights.size:
        raise InputError(f"{name} lists an outcome twice; add up its counts.")
    return outcomes, weights / weights.sum()


def _is_bitstring(outcome: object) -> bool:
    return isinstance(outcome, str) and bool(outcome) and not outcome.strip("01")


def _on_shared_outcomes(
    p_outcomes: list, p: np.ndarray, q_outcomes: list, q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    position = {outcome: index for index, outcome in enumerate(dict.fromkeys(p_outcomes + q_outcomes))}
    if len({isinstance(outcome, str) for outcome in position}) > 1:
        raise InputError("Some outcomes are text and some are not, so they never match; spell them alike.")
    if all(map(_is_bitstring, position)) and len(widths := sorted(set(map(len, position)))) > 1:
        raise InputError(
            f"Some bitstrings have {widths[0]} bits and some {widths[-1]}; "
            "measure the same wires in both, and keep leading zeros."
        )
    aligned = np.zeros((2, len(position)))
    aligned[0, : p.size] = p
    aligned[1, [position[outcome] for outcome in q_outcomes]] = q
    return aligned[0], aligned[1]


def _as_vector(outcomes: list, probabilities: np.ndarray, size: int) -> np.ndarray:
    vector = np.zeros(size)
    for outcome, probability in zip(outcomes, probabilities, strict=True):
        if _is_bitstring(outcome) and 2 ** len(outcome) == size:
            vector[int(outcome, 2)] += probability
        elif isinstance(outcome, Integral) and 0 <= int(outcome) < size:
            vector[int(outcome)] += probability
        else:
            raise InputError(
                f"The outcome {outcome!r} has no place in an array of {size} probabilities "
                "(n bits need 2ⁿ); measure the same wires in both, or pass both as mappings."
            )
    return vector
