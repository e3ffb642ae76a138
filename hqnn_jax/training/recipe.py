"""How a model is trained."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.metrics import RecallAt
from hqnn_jax.records.choosing import merit_of_counts
from hqnn_jax.records.scores import METRICS, MetricLike, get_metric
from hqnn_jax.training.optimizers import SPSA, NaturalGradient

AUTO: Literal["auto"] = "auto"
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

# What the settings left at "auto" follow from. docs/training.md says how the values were chosen.
BATCH_ROWS, LARGE_BATCH_ROWS, LARGE_TABLE_ROWS = 128, 1024, 32_768
PATIENCE_IN_STEPS, LEAST_PATIENCE = 200, 3
MOST_STEPS, LEAST_EPOCHS = 2000, 20
# The weight decay times the fit rows: the precision of a normal prior on every weight.
PRIOR_PRECISION = 1.5
SIZES = ("batch_size", "max_epochs", "patience", "weight_decay")

# A fit's history has room for every epoch from the start.
_MOST_EPOCHS = 1_000_000
# The real-valued settings, each with the largest value that it may take.
_LEAVES = {"lr": math.inf, "weight_decay": math.inf, "focal_gamma": math.inf, "focal_alpha": 1.0}

ReadyMade: TypeAlias = optax.GradientTransformation | optax.MultiSteps
Optimizer: TypeAlias = Callable[[Any], ReadyMade] | ReadyMade | SPSA | NaturalGradient | str


class Length(NamedTuple):
    """How long a fit may train: the steps of an epoch, the most epochs, and the epochs to wait for a gain."""

    n_steps: Any
    max_epochs: Any
    patience: Any


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of one fit. Those left at "auto" follow the task, the metric and the number of fit rows.

    A recipe is a PyTree. The numbers in `lr`, `weight_decay`, `focal_gamma` and `focal_alpha` are its leaves,
    so they can be traced or vmapped and changing them compiles nothing. Every other setting is static.

    Attributes:
        lr: The learning rate, or an Optax schedule: a function of the number of steps, which is static.
        batch_size: Rows per step. "auto" is equal batches of up to 128 rows, or 1,024 in a large table.
        max_epochs: The most passes over the fit rows. "auto" is 2,000 steps, and at least 20 epochs.
        patience: Stop after this many epochs without a better validation score. "auto" is 200 steps, and
            at least 3 epochs. None never stops early.
        loss: "cross_entropy", "focal", "squared_error", or a function of logits and labels. "auto" is
            cross-entropy, or squared error for regression.
        monitor: The validation score: "loss", "metric", "mcc", "f1" or "balanced_accuracy". "auto" is the
            loss, unless `metric` is another score than MCC or r2.
        weight_decay: L2 strength, added to the gradient. "auto" is 1.5 over the number of real fit rows.
        focal_gamma: How strongly the focal loss discounts easy rows.
        focal_alpha: The focal loss's weight on positives, of two classes; negatives get 1 − alpha.
        class_weight: "balanced", "inverse", or a weight per class code. It replaces `focal_alpha`.
        threshold_grid: The probabilities to try as thresholds. None tries every distinct labelling.
        optimizer: None for Adam, an `SPSA`, a `NaturalGradient`, an Optax optimiser (which ignores `lr`),
            or a function from `lr` to one.
        metric: The score that chooses the threshold and ranks the trials of tuning: any name that a record
            can score, a function or a `Metric`. None leaves the threshold to `monitor`.
        smooth_threshold: Choose the threshold on a logistic curve fitted to the validation rows, so that
            it depends less on single rows. "auto" does so wherever the metric allows it.
        averaging: Validate and keep a running mean of the weights over about so many steps.

    >>> sized = Recipe().for_rows(300)
    >>> sized.batch_size, sized.max_epochs, sized.patience, sized.weight_decay
    (100, 667, 67, 0.005)
    """

    lr: Any = 0.02
    batch_size: int | Literal["auto"] = AUTO
    max_epochs: int | Literal["auto"] = AUTO
    patience: int | Literal["auto"] | None = AUTO
    loss: str | Callable[[jax.Array, jax.Array], jax.Array] = AUTO
    monitor: str = AUTO
    weight_decay: Any = AUTO
    focal_gamma: Any = 2.0
    focal_alpha: Any = 0.25
    class_weight: str | Sequence[float] | Mapping[int, float] | None = None
    threshold_grid: Sequence[float] | None = None
    optimizer: Optimizer | None = None
    metric: MetricLike | None = None
    smooth_threshold: bool | Literal["auto"] = AUTO
    averaging: int | None = 50

    def __post_init__(self) -> None:
        counts = [name for name in ("batch_size", "max_epochs") if self.sets(name)]
        counts += ["patience"] * (self.patience is not None and self.sets("patience"))
        counts += ["averaging"] * (self.averaging is not None)
        for name in counts:
            check_count(name, getattr(self, name), most=None if name == "batch_size" else _MOST_EPOCHS)
        if not callable(self.loss):
            check_choice("loss", self.loss, (AUTO, *LOSSES))
        check_choice("monitor", self.monitor, (AUTO, *MONITORS))
        _check_metric(self)
        if self.smooth_threshold not in (True, False, AUTO):
            raise InputError(f"smooth_threshold is True, False or 'auto', not {self.smooth_threshold!r}.")
        if self.sets("smooth_threshold"):
            self.__dict__["smooth_threshold"] = bool(self.smooth_threshold)
        if self.smooth_threshold is True and self.threshold_grid is not None:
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
    def _monitor(self) -> str:
        if self.monitor != AUTO:
            return self.monitor
        # The loss orders the epochs with less noise than these scores, and reaches as good a value of them.
        return "loss" if self.metric in (None, "mcc", "r2") else "metric"

    @property
    def watched(self) -> MetricLike:
        """What early stopping goes by: "loss", or a metric."""
        if self._monitor != "metric" or self.metric is None:
            return "loss" if self.is_regression else self._monitor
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
        candidates = (
            each for each in (self.metric, self.monitor) if each not in (None, AUTO, "loss", "metric")
        )
        usable = (m for m in candidates if m and m not in ONE_SIDED and get_metric(None, m).takes == "labels")
        return next(usable, "mcc")

    @property
    def can_smooth(self) -> bool:
        """Whether the threshold goes by a formula that also takes fractions of rows."""
        return self.threshold_grid is None and merit_of_counts(self.threshold_metric) is not None

    @property
    def smooths(self) -> bool:
        """Whether the threshold is chosen on a fitted curve."""
        return bool(self.smooth_threshold) and self.can_smooth

    @property
    def shifts_probabilities(self) -> bool:
        """Whether a module's logits may be off the real shares of the classes, and so need calibrating."""
        return self.class_weight is not None or self.loss == "focal" or callable(self.loss)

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
        """Whether a setting is known to differ from its default."""
        value, default = getattr(self, name), getattr(Recipe, name)
        if default is None:
            return value is not None
        if isinstance(default, str):
            return not (isinstance(value, str) and value == default)
        return not isinstance(value, jax.core.Tracer) and bool(np.any(value != default))

    def for_task(self, task: str) -> "Recipe":
        """This recipe with the loss and the monitor of "binary", "multiclass" or "regression"."""
        check_choice("task", task, ("binary", "multiclass", "regression"))
        if self.metric is not None:
            get_metric(task, self.metric)
        if task != "regression":
            if self.is_regression:
                raise InputError("loss='squared_error' is for regression; use 'cross_entropy' or 'focal'.")
            return self._with(loss=self.loss if self.sets("loss") else "cross_entropy", monitor=self._monitor)
        # "focal" and "mcc" are in the records of regressions. For a new fit `unused_settings` refuses them.
        for name, allowed in [("loss", ("squared_error", "focal")), ("monitor", ("loss", "mcc", "metric"))]:
            value = getattr(self, name)
            if isinstance(value, str) and value not in (AUTO, *allowed):
                raise InputError(f"{name}={value!r} needs classes; for regression use {allowed[0]!r}.")
        loss = self.loss if callable(self.loss) else "squared_error"
        follows = self._monitor == "metric" and isinstance(self.metric, str)
        return self._with(loss=loss, monitor="metric" if follows else "loss")

    def for_rows(self, n_rows: int, n_made: int = 0) -> "Recipe":
        """This recipe with the numbers that a fit on `n_rows` gets, of which SMOTE made `n_made`.

        Where the batch size was "auto", it is that of the largest batch; the others lack one row at most.
        """
        check_count("n_rows", n_rows)
        n_steps, max_epochs, patience = map(int, self.length(n_rows))
        found = {"batch_size": -(-n_rows // n_steps), "max_epochs": max_epochs, "patience": patience}
        unset = {name: value for name, value in found.items() if not self.sets(name)}
        return self.with_decay(int(n_rows - n_made))._with(**unset)

    def sizes(self, n_rows: int, n_made: int = 0) -> dict[str, Any]:
        """The rows and the numbers of `for_rows`, ready for JSON."""
        sized = self.for_rows(n_rows, n_made)
        numbers = {name: getattr(sized, name) for name in SIZES}
        return {"n_rows": n_rows, **numbers, "weight_decay": float(sized.weight_decay)}

    def with_decay(self, n_real_rows: Any) -> "Recipe":
        """This recipe with a number as its weight decay. The count may be traced."""
        return self if self.sets("weight_decay") else self._with(weight_decay=PRIOR_PRECISION / n_real_rows)

    def length(self, n_rows: Any) -> Length:
        """How long a fit on so many rows may train. The count may be traced, so sizes share one program."""
        xp: Any = jnp if isinstance(n_rows, jax.Array) else np
        size = xp.where(n_rows > LARGE_TABLE_ROWS, LARGE_BATCH_ROWS, BATCH_ROWS)
        n_steps = _divide_up(n_rows, size if self.batch_size == AUTO else min(self.batch_size, 2**30))

        def epochs(given: Any, steps: int, least: int) -> Any:
            return xp.maximum(_divide_up(steps, n_steps), least) if given == AUTO else given

        max_epochs = epochs(self.max_epochs, MOST_STEPS, LEAST_EPOCHS)
        patience = epochs(self.patience, PATIENCE_IN_STEPS, LEAST_PATIENCE)
        return Length(n_steps, max_epochs, max_epochs if patience is None else patience)

    def batch_width(self, most_rows: int) -> int:
        """The rows that a step has room for, in fits of up to `most_rows`."""
        if self.batch_size != AUTO:
            return self.batch_size
        return LARGE_BATCH_ROWS if most_rows > LARGE_TABLE_ROWS else BATCH_ROWS

    @property
    def epoch_limit(self) -> int:
        """The most epochs of a fit on any number of rows."""
        return MOST_STEPS if self.max_epochs == AUTO else self.max_epochs

    def _with(self, **settings: Any) -> "Recipe":
        """A copy with values that need no check, as inside a trace."""
        recipe = object.__new__(Recipe)
        recipe.__dict__.update(vars(self), **settings)
        return recipe

    def _leaf_names(self) -> list[str]:
        lr, decay = vars(self).get("lr"), vars(self).get("weight_decay")
        static = {"lr": callable(lr), "weight_decay": isinstance(decay, str) and decay == AUTO}
        return [name for name in _LEAVES if not static.get(name)]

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


def as_recipe(recipe: Recipe | Mapping[str, Any] | None) -> Recipe:
    """A recipe from itself, from the settings that differ from the default, or from None.

    >>> as_recipe({"lr": 0.03}) == Recipe(lr=0.03)
    True
    """
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, Mapping | None):
        raise InputError(f'recipe must be a Recipe, or settings such as {{"lr": 0.03}}, not {recipe!r}.')
    for name in recipe or ():
        check_choice("setting of a recipe", name, Recipe.__dataclass_fields__)
    return Recipe(**recipe or {})


def _divide_up(count: Any, size: Any) -> Any:
    if isinstance(count, jax.Array) or isinstance(size, jax.Array):
        # Floor division would compile its rules for negative numbers too.
        return jax.lax.div(*(jnp.asarray(each, jnp.int32) for each in (count + (size - 1), size)))
    return -(-count // size)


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
