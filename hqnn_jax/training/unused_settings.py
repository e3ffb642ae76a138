"""The settings of a recipe that another setting, the task or the learner leaves without effect."""

from hqnn_jax.errors import InputError
from hqnn_jax.training.recipe import MODULE_SETTINGS, Recipe


def unused_settings(recipe: Recipe, task: str, *, oversample: bool, is_module: bool = True) -> dict[str, str]:
    """{setting: a sentence that says why}, for a fit of "binary", "multiclass" or "regression".

    >>> unused_settings(Recipe(class_weight="balanced"), "regression", oversample=False)
    {'class_weight': 'class_weight has no effect, since regression has no classes; leave it out.'}
    """
    regression, not_focal = task == "regression", recipe.loss != "focal"
    smooth, one_threshold = recipe.smooth_threshold is True, "only two classes have a threshold"
    rules = [
        *(
            (name, not is_module, "a scikit-learn estimator trains in its own way")
            for name in MODULE_SETTINGS
        ),
        ("lr", recipe.ignores_lr, "the optimizer has its own rate; pass a function such as optax.adam"),
        ("loss", regression and recipe.loss == "focal", "regression trains on the squared error"),
        ("monitor", regression and recipe.monitor == "mcc", "regression has no classes"),
        ("focal_gamma", not_focal, "the loss is not focal; set loss='focal' (--loss focal)"),
        ("focal_alpha", not_focal, "the loss is not focal; set loss='focal' (--loss focal)"),
        ("focal_alpha", task == "multiclass", "it is for two classes; use class_weight"),
        ("focal_alpha", recipe.class_weight is not None, "class_weight replaces it"),
        ("class_weight", regression, "regression has no classes"),
        (
            "class_weight",
            oversample and isinstance(recipe.class_weight, str),
            "after SMOTE the classes are even; use only one of class_weight and oversample",
        ),
        ("threshold_grid", task != "binary", one_threshold),
        ("smooth_threshold", smooth and task != "binary", one_threshold),
        (
            "smooth_threshold",
            smooth and not recipe.can_smooth,
            "a false-alarm rate or your own metric chooses it",
        ),
    ]
    reasons = {"oversample": "regression has no classes"} if oversample and regression else {}
    for name, holds, reason in rules:
        if holds and recipe.sets(name):
            reasons.setdefault(name, reason)
    return {
        name: f"{name} has no effect, since {reason}{'' if ';' in reason else '; leave it out'}."
        for name, reason in reasons.items()
    }


def refuse_unused(recipe: Recipe, task: str, *, oversample: bool = False) -> None:
    """Raise if one fit of a module would ignore a setting."""
    if unused := unused_settings(recipe, task, oversample=oversample):
        raise InputError(" ".join(unused.values()))
