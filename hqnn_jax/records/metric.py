"""One score: its function, what the function takes, and which way is better."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from hqnn_jax.errors import InputError, check_choice

_INPUTS = ("labels", "logits", "log_odds", "probabilities")


@dataclass(frozen=True)
class Metric:
    """A score of your own. A bare function stands for `Metric(function)`.

    Args:
        function: Of the true class codes and a model's outputs, both NumPy arrays. It returns one number.
        takes: Which outputs: "labels" (in regression, the predicted values), "probabilities", "log_odds",
            or "logits", of which only the order may count.
        higher_is_better: False for an error or a cost.
        name: Its name in the keys of a result; by default the function's.
        label: Its name in sentences, tables and plots; by default `name`.

    >>> from sklearn.metrics import hinge_loss
    >>> Metric(hinge_loss, takes="log_odds", higher_is_better=False).label
    'hinge loss'
    """

    function: Callable[[Any, Any], float]
    _: KW_ONLY
    takes: str = "labels"
    higher_is_better: bool = True
    name: str = ""
    label: str = ""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A metric is a name such as 'pr_auc', or a function, not {self.function!r}.")
        check_choice("input of a metric", self.takes, _INPUTS)
        own = getattr(getattr(self.function, "func", self.function), "__name__", "")
        object.__setattr__(self, "name", self.name or (own if own.isidentifier() else "score"))
        object.__setattr__(self, "label", self.label or self.name.replace("_", " ").strip())

    def __str__(self) -> str:
        return self.label

    @property
    def sign(self) -> int:
        """What to multiply a score by, so that higher is better."""
        return 1 if self.higher_is_better else -1

    @property
    def needs_probabilities(self) -> bool:
        """Whether a learner that only ranks rows has no such score."""
        return self.takes in ("probabilities", "log_odds")


MetricLike: TypeAlias = str | Metric | Callable[[Any, Any], float]
