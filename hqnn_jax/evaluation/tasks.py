"""Every score of a regression, a clustering or a distribution, and each task's function by name."""

import math
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.checks import as_numbers, check_same_length, refuse_where
from hqnn_jax.evaluation.classifiers import classification, selective
from hqnn_jax.evaluation.multiclass import as_labels
from hqnn_jax.evaluation.scores import Scores
from hqnn_jax.evaluation.significance.ties import ROUND_OFF

# The silhouette is quadratic in rows.
_MAX_SILHOUETTE_ROWS = 10_000
_DISTANCE_MEGABYTES = 64
_WEAK_SILHOUETTE = 0.1
_CHANCE_RAND = 0.05
# Probabilities or counts: by outcome number, or under each outcome's bitstring.
Distribution = ArrayLike | Mapping[Any, float]
_FAR = 0.5


def regression(y_true: ArrayLike, y_pred: ArrayLike) -> Scores:
    """r2, explained variance and the usual errors. `mape` is a fraction, and is left out if a target is 0.

    >>> scores = regression([1.0, 2.0, 3.0], [1.0, 2.0, 4.0])
    >>> scores.primary, scores.score, scores["max_error"]
    ('r2', 0.5, 1.0)
    """
    truth, predicted = as_numbers("y_true", y_true), as_numbers("y_pred", y_pred)
    check_same_length(y_true=truth, y_pred=predicted)
    errors = predicted - truth
    sizes, mse = np.abs(errors), float(np.mean(errors**2))
    # The variance of [0.1] * 3 is 2e-34 and not 0, so the range is what shows a constant.
    constant = np.ptp(truth) <= 4 * np.spacing(np.abs(truth).max())
    variance = math.nan if constant else float(truth.var())
    values = {
        "r2": 1 - mse / variance,
        "mse": mse,
        "rmse": math.sqrt(mse),
        "mae": float(sizes.mean()),
        "median_absolute_error": float(np.median(sizes)),
        "max_error": float(sizes.max()),
        "explained_variance": 1 - float(errors.var()) / variance,
    }
    notes = []
    if constant:
        notes.append("The target is constant, so r2 and explained_variance are undefined (NaN); read mae.")
    elif values["r2"] <= 0:
        notes.append(f"r2 is {values['r2']:.3g}: the model does no better than predicting the target's mean.")
    if truth.all():
        values["mape"] = float(np.mean(sizes / np.abs(truth)))
    else:
        notes.append("mape is left out, since it divides by the target and some target is 0.")
    return Scores("regression", values, "r2", truth.size, tuple(notes))


def clustering(X: ArrayLike, labels: ArrayLike, y_true: ArrayLike | None = None) -> Scores:
    """Silhouette and Davies–Bouldin on Euclidean distances; with `y_true`, also agreement with the truth.

    Past 10,000 rows the silhouette comes from a fixed random sample of that size, and a note says so.

    >>> scores = clustering([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1], ["a", "a", "b", "b"])
    >>> scores.primary, scores.score, round(scores["silhouette"], 2)
    ('adjusted_rand', 1.0, 0.9)
    """
    points, assigned = as_numbers("X", X, ndim=(1, 2)), as_labels("labels", labels)
    truth = {} if y_true is None else {"y_true": as_labels("y_true", y_true)}
    check_same_length(X=points, labels=assigned, **truth)
    names, clusters = np.unique(assigned, return_inverse=True)
    values = {"n_clusters": names.size} | _separation(points.reshape(len(points), -1), clusters)
    if truth:
        values |= _agreement(truth["y_true"], clusters)
    notes = tuple(_cluster_notes(values, clusters.size, names.tolist()))
    return Scores("clustering", values, "adjusted_rand" if truth else "silhouette", clusters.size, notes)


def _separation(points: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    from sklearn import config_context, metrics  # slower to load than this whole package

    _, first_rows = np.unique(clusters, return_index=True)
    if first_rows.size in (1, clusters.size):
        return {"silhouette": math.nan, "davies_bouldin": math.nan}
    # scikit-learn expands ‖x − y‖², which cancels far from the origin, and takes 1e-8 for no distance at all.
    points = points - points.mean(axis=0)
    points /= np.abs(points).max() or 1.0
    sample = np.random.default_rng(0).permutation(clusters.size)[:_MAX_SILHOUETTE_ROWS]
    rows = np.union1d(sample, first_rows)
    with config_context(working_memory=_DISTANCE_MEGABYTES):
        silhouette = float(metrics.silhouette_score(points[rows], clusters[rows]))
    # Clusters with one centre are not separated at all, which scikit-learn would score as a perfect 0.
    centres = (
        np.column_stack([np.bincount(clusters, weights=x) for x in points.T]) / np.bincount(clusters)[:, None]
    )
    if len(np.unique(centres.round(12), axis=0)) < len(centres):
        return {"silhouette": silhouette, "davies_bouldin": math.inf}
    return {"silhouette": silhouette, "davies_bouldin": float(metrics.davies_bouldin_score(points, clusters))}


def _agreement(truth: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    classes = np.unique(truth, return_inverse=True)[1]
    overlap = metrics.cluster.contingency_matrix(classes, clusters, sparse=True)
    return {
        "adjusted_rand": float(metrics.adjusted_rand_score(classes, clusters)),
        "normalized_mutual_info": float(metrics.normalized_mutual_info_score(classes, clusters)),
        "purity": float(overlap.max(axis=0).sum() / clusters.size),
    }


def _cluster_notes(values: dict[str, float], n_rows: int, names: list) -> Iterator[str]:
    if len(names) == 1:
        yield "There is only one cluster, so silhouette and davies_bouldin are undefined."
    elif len(names) == n_rows:
        yield "Every row is its own cluster, so silhouette and davies_bouldin are undefined."
    elif n_rows > _MAX_SILHOUETTE_ROWS:
        yield f"The silhouette comes from a random sample of {_MAX_SILHOUETTE_ROWS:,} of the {n_rows:,} rows."
    if values["silhouette"] < _WEAK_SILHOUETTE:
        yield f"The silhouette is {values['silhouette']:.3f}: the clusters are hardly separated."
    if values.get("adjusted_rand", 1) < _CHANCE_RAND:
        yield f"The adjusted Rand index is {values['adjusted_rand']:.3f}: no more agreement than by chance."
    if names[0] == -1:
        yield "The label -1 is scored as a cluster; if it marks noise, drop those rows first."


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


_TASKS: dict[str, Callable[..., Scores]] = {
    "classification": classification,
    "binary": classification,
    "multiclass": classification,
    "selective": selective,
    "regression": regression,
    "clustering": clustering,
    "generative": generative,
}


def scores_for(task: str, *args: Any, **kwargs: Any) -> Scores:
    """Call the function named `task`. A dataset's "binary" and "multiclass" mean `classification`.

    >>> scores_for("regression", [1.0, 2.0, 3.0], [1.0, 2.0, 4.0]).score
    0.5
    """
    check_choice("task", task, _TASKS)
    return _TASKS[task](*args, **kwargs)
