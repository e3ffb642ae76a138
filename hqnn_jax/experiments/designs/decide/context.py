"""The further models that a referee asks for. They run on one pass over the splits."""

from contextlib import suppress
from typing import Any

import flax.linen as nn
from sklearn.model_selection import GridSearchCV

from hqnn_jax.errors import InputError
from hqnn_jax.experiments.designs.baselines.registry import get_baseline
from hqnn_jax.models import separable_control

# Small trees suit a small table, and the choice between few sizes costs little.
_TREE_SIZES = {"max_leaf_nodes": [4, 12]}


def context_learners(hybrid: Any, task: str) -> dict[str, Any]:
    """The hybrid without entangling gates, if it has such a form; a linear model; and tuned boosted trees."""
    learners: dict[str, Any] = {}
    if isinstance(hybrid, nn.Module):
        with suppress(InputError):
            learners["separable"] = separable_control(hybrid)
    return learners | classical_context(task)


def classical_context(task: str) -> dict[str, Any]:
    regression = task == "regression"
    linear, scoring = ("linear", "r2") if regression else ("logistic_regression", "neg_log_loss")
    trees = get_baseline("boosted_trees", task).set_params(max_iter=40, learning_rate=0.2, max_bins=63)
    search = GridSearchCV(trees, _TREE_SIZES, cv=2, scoring=scoring)
    return {linear: get_baseline(linear, task), "boosted_trees": search}
