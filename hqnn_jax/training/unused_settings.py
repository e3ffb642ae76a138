"""The settings of a recipe that another setting, or the task, leaves without effect."""

from collections.abc import Iterator

from hqnn_jax.records.choosing import merit_of_counts
from hqnn_jax.training.recipe import ONE_SIDED, Recipe

EVEN_AFTER_SMOTE = (
    "After SMOTE the classes are even, so class weights count them alike; "
    "to try weights in its place, set oversample=False (--no-oversample)."
)


def unused_settings(recipe: Recipe, task: str, *, oversample: bool) -> Iterator[str]:
    """A sentence for each, where a module is trained for "binary", "multiclass" or "regression".

    >>> list(unused_settings(Recipe(loss="cross_entropy", focal_gamma=1), "binary", oversample=False))
    ['focal_gamma has no effect, since the loss is not focal.']
    """
    regression = task == "regression"
    not_focal = regression or recipe.loss != "focal"
    rules = [
        ("lr", recipe.ignores_lr, "the optimizer has its own rate; pass a function such as optax.adam"),
        (
            "monitor",
            regression and recipe.monitor not in ("mcc", "loss", "metric"),
            "regression watches the loss",
        ),
        ("focal_gamma", not_focal, "the loss is not focal"),
        ("focal_alpha", not_focal, "the loss is not focal"),
        ("focal_alpha", task == "multiclass", "it is for two classes; use class_weight"),
        ("focal_alpha", recipe.class_weight is not None, "class_weight replaces it"),
    ]
    # Where several reasons hold for one setting, the first is given.
    reasons = {name: reason for name, holds, reason in reversed(rules) if holds and recipe.sets(name)}
    yield from (f"{name} has no effect, since {reasons[name]}." for name in sorted(reasons))
    if regression and recipe.monitor == "metric" and not isinstance(recipe.metric, str):
        yield "In regression a metric of your own does not stop training; the loss does."
    yield from unused_by_any_learner(recipe, task, oversample=oversample)


def unused_by_any_learner(recipe: Recipe, task: str, *, oversample: bool) -> Iterator[str]:
    """Those that have no effect on a scikit-learn estimator either."""
    if task != "regression" and oversample and isinstance(recipe.class_weight, str):
        yield EVEN_AFTER_SMOTE
    if recipe.metric in ONE_SIDED:
        yield (
            f"{recipe.metric} alone cannot choose a threshold or an epoch, since a useless model can be "
            "perfect by it; 'recall@0.01' or 'cost:fp=1,fn=10' can."
        )
    if task == "regression" and recipe.sets("class_weight"):
        yield "class_weight has no effect, since regression has no classes."
    for name in ("threshold_grid", "smooth_threshold"):
        if task != "binary" and recipe.sets(name):
            yield f"{name} has no effect, since only two classes have a threshold."
    if task == "binary" and recipe.smooth_threshold and merit_of_counts(recipe.threshold_metric) is None:
        yield "smooth_threshold has no effect, since a false-alarm rate or your own metric chooses it."
