"""Every score of a clustering.

scikit-learn is imported on first use, since it takes several times as long to load as this whole package.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.evaluation.checks import as_numbers, check_same_length
from hqnn_jax.evaluation.labels import as_labels
from hqnn_jax.evaluation.tasks.scores import Scores

# The silhouette is quadratic in rows.
_MAX_SILHOUETTE_ROWS = 10_000
_DISTANCE_MEGABYTES = 64
_WEAK_SILHOUETTE = 0.1
_CHANCE_RAND = 0.05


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
    notes = tuple(_notes(values, clusters.size, names.tolist()))
    return Scores("clustering", values, "adjusted_rand" if truth else "silhouette", clusters.size, notes)


def _separation(points: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    from sklearn import config_context, metrics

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


def _notes(values: dict[str, float], n_rows: int, names: list) -> Iterator[str]:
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
