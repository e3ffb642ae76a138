"""What a guess scores, which a model must beat before a comparison means anything."""

import numpy as np

from hqnn_jax.evaluation.decisions import RecallAt
from hqnn_jax.records.choosing import guesses
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import DatasetRecord
from hqnn_jax.records.scores import get_metric
from hqnn_jax.records.summaries import mean

# None where a guess is already perfect.
_KNOWN = {"mcc": 0.0, "r2": 0.0, "explained_variance": 0.0, "roc_auc": 0.5, "recall": None, "ece": None}


def chance_level(metric: MetricLike, data: DatasetRecord) -> float | None:
    """The score of the best answer that is the same for every row, as a mean over the splits' test rows."""
    if isinstance(metric, str) and metric in _KNOWN:
        return _KNOWN[metric]
    found = get_metric(data.task, metric)
    if isinstance(found.function, RecallAt):
        # A threshold with k of n negatives above it has, on average, (k + 1)/(n + 1) of new ones above it.
        negatives = np.array([np.sum(data.y[split.validation] == 0) for split in data.splits])
        return mean((found.function.allowed(negatives) + 1) / (negatives + 1))
    best = [
        max(found.sign * found.function(y, guess) for guess in guesses(found.takes, y, len(data.classes)))
        for y in (data.y[split.test] for split in data.splits)
    ]
    return None if np.isnan(best).all() else found.sign * mean(best)
