"""XGBoost, LightGBM and CatBoost, which are optional and are imported only when they are named."""

import importlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hqnn_jax.errors import InputError
from hqnn_jax.settings.versions import package_of

BOOSTERS = {
    "xgboost": {"classification": "XGBClassifier", "regression": "XGBRegressor"},
    "lightgbm": {"classification": "LGBMClassifier", "regression": "LGBMRegressor"},
    "catboost": {"classification": "CatBoostClassifier", "regression": "CatBoostRegressor"},
}
BOOSTER_CLASSES = {name: package for package, names in BOOSTERS.items() for name in names.values()}
# As scikit-learn, LightGBM and CatBoost call them.
_CLASS_WEIGHTS = (
    *("class_weight", "is_unbalance", "unbalance", "unbalanced_sets"),
    *("class_weights", "auto_class_weights"),
)
# The settings that these obey and `get_params` does not list. None names a file or a host.
_UNLISTED = {
    "lightgbm": ("scale_pos_weight", "is_unbalance"),
    "catboost": (
        *("iterations", "depth", "learning_rate", "l2_leaf_reg", "border_count", "random_state"),
        *("scale_pos_weight", "auto_class_weights", "class_weights", "thread_count"),
    ),
}


def booster_class(name: str) -> Any:
    package = BOOSTER_CLASSES[name]
    try:
        return getattr(importlib.import_module(package), name)
    except ImportError as error:
        raise InputError(f"{name} needs {package}; install it with: pip install {package}") from error


def new_booster(package: str, kind: str) -> Any:
    return booster_class(BOOSTERS[package][kind])()


def boosters_in(description: Any) -> list[Any]:
    """The boosters' classes that recorded settings name, where they use only the declared parameters.

    Further keywords can name files and hosts, so the user must then pass the class with `custom=`.
    """
    used: dict[Any, set[str]] = defaultdict(set)
    for name, keywords in _uses(description):
        used[booster_class(name)].update(keywords)
    return [kind for kind, keywords in used.items() if keywords <= {"verbose", *settings_of(kind())}]


def _uses(description: Any) -> Iterator[tuple[str, Iterable[str]]]:
    if isinstance(description, Mapping):
        if description.get("class") in list(BOOSTER_CLASSES):
            yield description["class"], description["arguments"]
        description = list(description.values())
    for part in description if isinstance(description, list) else ():
        yield from _uses(part)


def built_in_weights(learner: Any) -> Any:
    """The class weights that an estimator applies by itself, as a recipe would name them; or None."""
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    for key, value in settings.items():
        name = key.rpartition("__")[2]
        if name not in ("scale_pos_weight", *_CLASS_WEIGHTS) or value in (None, False, "None"):
            continue
        if name != "scale_pos_weight":
            return "balanced" if isinstance(value, str | bool) else value
        if value != 1:
            return {0: 1.0, 1: float(value)}
    return None


def rebalances(learner: Any) -> bool:
    """Whether an estimator weighs or resamples the classes by itself, or searches over doing so."""
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    grids = settings.get("param_grid") or settings.get("param_distributions") or []
    searched = {
        key.rpartition("__")[2] for grid in ([grids] if isinstance(grids, Mapping) else grids) for key in grid
    }
    resamples = any(
        hasattr(part, "fit_resample") or type(part).__module__.startswith("imblearn.ensemble")
        for part in (learner, *settings.values())
    )
    return resamples or bool(built_in_weights(learner) or searched & {"scale_pos_weight", *_CLASS_WEIGHTS})


def settings_of(estimator: Any) -> list[str]:
    """The names that `set_params` obeys."""
    listed = estimator.get_params()
    owners = {"": estimator} | {f"{key}__": part for key, part in listed.items()}
    more = (
        prefix + name for prefix, part in owners.items() for name in _UNLISTED.get(package_of(type(part)), ())
    )
    return [*listed, *more]


def limit_boosters(estimator: Any, seed: int) -> None:
    """Give each booster in an estimator one thread, no log and no files, unless the user set those."""
    inner = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    for booster in (part for part in (estimator, *inner) if package_of(type(part)) in BOOSTERS):
        settings = booster.get_params() if hasattr(booster, "get_params") else {}
        if settings.get("n_jobs", 1) is None:
            booster.set_params(n_jobs=1)
        if "num_leaves" in settings and not settings.keys() & {"verbose", "verbosity"}:
            booster.set_params(verbose=-1)
        if package_of(type(booster)) == "catboost":
            quiet = {} if settings.keys() & {"verbose", "silent", "logging_level"} else {"silent": True}
            seeded = {} if settings.keys() & {"random_state", "random_seed"} else {"random_state": seed}
            booster.set_params(
                **{"thread_count": 1, "allow_writing_files": False, **quiet, **seeded} | settings
            )
