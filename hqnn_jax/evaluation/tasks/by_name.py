"""The scoring function of a task, chosen by name."""

from collections.abc import Callable
from typing import Any

from hqnn_jax.errors import check_choice
from hqnn_jax.evaluation.tasks.classification import classification
from hqnn_jax.evaluation.tasks.clustering import clustering
from hqnn_jax.evaluation.tasks.generative import generative
from hqnn_jax.evaluation.tasks.regression import regression
from hqnn_jax.evaluation.tasks.scores import Scores
from hqnn_jax.evaluation.tasks.selective import selective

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
