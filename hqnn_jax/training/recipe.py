"""How a model is trained."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import jax
import numpy as np
import optax

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.decisions import RecallAt
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.scores import METRICS, get_metric
from hqnn_jax.settings.description import ADDED_LATER
from hqnn_jax.training.optimizers import SPSA, NaturalGradient

LOSSES = ("focal", "cross_entropy", "squared_error")
MONITORS = ("mcc", "f1", "balanced_accuracy", "loss", "metric")
WEIGHT_SCHEMES = ("balanced", "inverse", "none")
OPTIMIZERS = ("adam", "spsa", "natural_gradient")
# The other settings also apply to a scikit-learn estimator.
MODULE_SETTINGS = (
    *("lr", "batch_size", "max_epochs", "patience", "loss"),
    *("weight_decay", "focal_gamma", "focal_alpha", "optimizer", "averaging"),
)

# Flagging every row, or just one, is perfect by these, so MCC stops their fits and sets their threshold.
ONE_SIDED = ("precision", "recall")

# A fit's history has room for every epoch from the start.
_MOST_EPOCHS = 1_000_000
# The real-valued settings, each with the largest value that it may take.
_LEAVES = {"lr": math.inf, "weight_decay": math.inf, "focal_gamma": math.inf, "focal_alpha": 1.0}

ReadyMade: TypeAlias = optax.GradientTransformation | optax.MultiSteps
Optimizer: TypeAlias = Callable[[Any], ReadyMade] | ReadyMade | SPSA | NaturalGradient | str


class _Default(str):
    """A default that equals its text, yet can be told from the same text written by the user."""


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of one fit.

    A recipe is a PyTree. `lr`, `weight_decay`, `focal_gamma` and `focal_alpha` are its leaves, so they
    can be traced or vmapped and changing them compiles nothing. Every other setting is static.

    Attributes:
        lr: The learning rate, or an Optax schedule: a function of the number of steps, which is static.
        batch_size: Rows per step.
        max_epochs: The most passes over the fit rows.
        patience: Stop after this many epochs without a better validation score. None never stops early.
        loss: "focal", "cross_entropy", "squared_error", or a function of logits and labels.
        monitor: The validation score: "mcc", "f1", "balanced_accuracy", "loss", or "metric", which is
            the default where `metric` is set. Otherwise squared error always watches the loss.
        weight_decay: L2 strength, added to the gradient.
        focal_gamma: How strongly the focal loss discounts easy rows.
        focal_alpha: The focal loss's weight on positives, of two classes; negatives get 1 − alpha.
        class_weight: "balanced", "inverse", or a weight per class code. It replaces `focal_alpha`.
        threshold_grid: The probabilities to try as thresholds. None tries every distinct labelling.
        optimizer: None for Adam, an `SPSA`, a `NaturalGradient`, an Optax optimiser (which ignores `lr`),
            or a function from `lr` to one.
        metric: The score that chooses the threshold and ranks the trials of tuning: any name that a record
            can score, a function or a `Metric`. None leaves the threshold to `monitor`.
        smooth_threshold: Choose the threshold on a logistic curve fitted to the validation rows, so that
            it depends less on single rows.
        averaging: Validate and keep a running mean of the weights over about so many steps.

    >>> jax.tree.leaves(Recipe(lr=0.05))
    [0.05, 0.0, 2.0, 0.25]
    """

    lr: Any = 0.01
    batch_size: int = 256
    max_epochs: int = 100
    patience: int | None = 10
    loss: str | Callable[[jax.Array, jax.Array], jax.Array] = "focal"
    monitor: str = _Default("mcc")
    weight_decay: Any = 0.0
    focal_gamma: Any = 2.0
    focal_alpha: Any = 0.25
    class_weight: str | Sequence[float] | Mapping[int, float] | None = None
    threshold_grid: Sequence[float] | None = None
    optimizer: Optimizer | None = None
    metric: MetricLike | None = dataclasses.field(default=None, metadata=ADDED_LATER)
    smooth_threshold: bool = dataclasses.field(default=False, metadata=ADDED_LATER)
    averaging: int | None = dataclasses.field(default=None, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        counts = ["batch_size", "max_epochs"]
        counts += [name for name in ("patience", "averaging") if getattr(self, name) is not None]
        for name in counts:
            check_count(name, getattr(self, name), most=None if name == "batch_size" else _MOST_EPOCHS)
        if not callable(self.loss):
            check_choice("loss", self.loss, LOSSES)
        check_choice("monitor", self.monitor, MONITORS)
        if not self.sets("monitor"):
            self.__dict__["monitor"] = _Default("mcc" if self.metric is None else "metric")
        _check_metric(self)
        if self.smooth_threshold not in (True, False):
            raise InputError(f"smooth_threshold is True or False, not {self.smooth_threshold!r}.")
        if self.smooth_threshold and self.threshold_grid is not None:
            raise InputError("smooth_threshold and threshold_grid both choose the threshold; set only one.")
        if not (self.optimizer is None or callable(self.optimizer) or _is_optimizer(self.optimizer)):
            check_choice("optimizer", self.optimizer, OPTIMIZERS)
        # One spelling per value, so that equal recipes share a compilation.
        if callable(self.lr):
            _check_schedule(self.lr)
        plain = {name: _real(name, getattr(self, name), _LEAVES[name]) for name in self._leaf_names()}
        plain |= {name: int(getattr(self, name)) for name in counts}
        plain |= {"class_weight": _weights(self.class_weight), "threshold_grid": _grid(self.threshold_grid)}
        self.__dict__.update(plain)

    @property
    def is_regression(self) -> bool:
        """Whether the labels are real numbers rather than class codes, as far as the loss tells."""
        return self.loss == "squared_error"

    @property
    def watched(self) -> MetricLike:
        """What early stopping goes by: "loss", or a metric."""
        if self.monitor != "metric" or self.metric is None:
            return "loss" if self.is_regression else self.monitor
        # These order the epochs as the loss does. A user's function would see the standardised target.
        if self.is_regression and (self.metric in ("r2", "mse", "rmse") or not isinstance(self.metric, str)):
            return "loss"
        return "mcc" if self.metric in ONE_SIDED else self.metric

    @property
    def watches_loss(self) -> bool:
        """Whether the validation score is the loss."""
        return self.watched == "loss"

    @property
    def lower_is_better(self) -> bool:
        """Whether the best epoch is the one with the lowest validation score."""
        return self.watches_loss or not get_metric(None, self.watched).higher_is_better

    @property
    def threshold_metric(self) -> MetricLike:
        """What the threshold goes by: the first of `metric`, `monitor` and MCC that can choose one."""
        candidates = (each for each in (self.metric, self.monitor) if each not in (None, "loss", "metric"))
        usable = (m for m in candidates if m and m not in ONE_SIDED and get_metric(None, m).takes == "labels")
        return next(usable, "mcc")

    @property
    def takes_any_target(self) -> bool:
        """Whether a loss of the user's own is watched by a score that needs no classes."""
        return callable(self.loss) and self.watched in ("loss", *METRICS["regression"])

    @property
    def ignores_lr(self) -> bool:
        """Whether the optimiser is ready-made, and so has a learning rate of its own."""
        return isinstance(self.optimizer, ReadyMade)

    @property
    def uses_spsa(self) -> bool:
        """Whether gradients are estimated from loss values."""
        return isinstance(self.optimizer, SPSA) or self.optimizer == "spsa"

    @property
    def natural_gradient(self) -> NaturalGradient | None:
        """The settings of the natural gradient, if that is the optimiser."""
        chosen = NaturalGradient() if self.optimizer == "natural_gradient" else self.optimizer
        return chosen if isinstance(chosen, NaturalGradient) else None

    def sets(self, name: str) -> bool:
        """Whether a setting was chosen. Except for `monitor`, a default counts as not chosen."""
        value, default = getattr(self, name), getattr(Recipe, name)
        if isinstance(default, _Default):
            return not isinstance(value, _Default)
        return value is not None if default is None else bool(np.any(value != default))

    def for_task(self, task: str) -> "Recipe":
        """This recipe for "binary", "multiclass" or "regression"; the last replaces the default loss."""
        check_choice("task", task, ("binary", "multiclass", "regression"))
        if self.metric is not None:
            get_metric(task, self.metric)
        if task != "regression":
            if self.is_regression:
                raise InputError("loss='squared_error' is for regression; use 'focal' or 'cross_entropy'.")
            return self
        for name, allowed in [("loss", ("focal", "squared_error")), ("monitor", ("mcc", "loss", "metric"))]:
            value = getattr(self, name)
            if isinstance(value, str) and value not in allowed:
                raise InputError(f"{name}={value!r} needs classes; for regression use {allowed[1]!r}.")
        loss = self.loss if callable(self.loss) else "squared_error"
        follows = self.monitor == "metric" and isinstance(self.metric, str)
        return dataclasses.replace(self, loss=loss, monitor=self.monitor if follows else "loss")

    def _leaf_names(self) -> list[str]:
        return [name for name in _LEAVES if not (name == "lr" and callable(self.lr))]

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple[tuple[str, Any], ...]]:
        names = self._leaf_names()
        leaves = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names]
        return leaves, tuple(sorted(item for item in vars(self).items() if item[0] not in names))

    @classmethod
    def tree_unflatten(cls, static: tuple[tuple[str, Any], ...], leaves: Sequence[Any]) -> "Recipe":
        # JAX passes placeholders and axis numbers as leaves, which the checks would refuse.
        recipe = object.__new__(cls)
        recipe.__dict__.update(static)
        recipe.__dict__.update(zip(recipe._leaf_names(), leaves, strict=True))
        return recipe


def _check_metric(recipe: Recipe) -> None:
    if recipe.metric is None:
        if recipe.monitor == "metric":
            raise InputError("monitor='metric' needs a metric to watch, such as metric='pr_auc'.")
    elif isinstance(get_metric(None, recipe.metric).function, RecallAt) and recipe.threshold_grid is not None:
        raise InputError("A false-alarm rate sets the threshold by itself; leave out threshold_grid.")


def _is_optimizer(value: object) -> bool:
    return isinstance(value, SPSA | NaturalGradient | ReadyMade)


def _check_schedule(schedule: Callable[[Any], Any]) -> None:
    remedy = "such as optax.cosine_decay_schedule(0.01, 1000)"
    try:
        rate = jax.eval_shape(lambda step: schedule(step), np.int32(0))
    except TypeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"lr must be a schedule that JAX can trace, {remedy}: {cause}") from error
    if getattr(rate, "shape", None) != ():
        raise InputError(f"A schedule must give one number for a step, {remedy}.")


def _real(name: str, value: Any, most: float) -> Any:
    if isinstance(value, jax.Array | np.ndarray):
        return value
    if isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= most:
        return float(value)
    limits = "of at least 0" if math.isinf(most) else f"between 0 and {most:g}"
    raise InputError(f"{name} must be a finite number {limits}, not {value!r}.")


def _weights(class_weight: Any) -> str | tuple[float, ...] | None:
    if class_weight is None or isinstance(class_weight, str):
        check_choice("class_weight", class_weight or "none", WEIGHT_SCHEMES)
        return None if class_weight == "none" else class_weight
    if isinstance(class_weight, Mapping):
        for code in class_weight:
            check_count("Each class code in class_weight", code, least=0)
        class_weight = [class_weight.get(code, 1.0) for code in range(max(class_weight, default=0) + 1)]
    if np.ndim(class_weight) != 1:
        raise InputError(f"class_weight must be 'balanced' or one weight per class, not {class_weight!r}.")
    return tuple(_real("Each class weight", w, math.inf) for w in np.asarray(class_weight).tolist())


def _grid(thresholds: Any) -> tuple[float, ...] | None:
    if thresholds is None:
        return None
    if np.ndim(thresholds) != 1 or len(thresholds) == 0:
        raise InputError(f"threshold_grid must list at least one probability, not {thresholds!r}.")
    return tuple(sorted({_real("Each threshold", p, 1.0) for p in np.asarray(thresholds).tolist()}))
