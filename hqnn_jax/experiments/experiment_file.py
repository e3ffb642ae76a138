"""An experiment written as TOML."""

import inspect
import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sklearn import model_selection
from sklearn.pipeline import make_pipeline

from hqnn_jax.data import Dataset, Folds, load_dataset
from hqnn_jax.data.given_splits import SCIKIT_LEARN_SPLITTERS
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.result import Overview
from hqnn_jax.experiments.catalog import loadable_classes
from hqnn_jax.experiments.spec.boosters import BOOSTER_CLASSES, booster_class, settings_of
from hqnn_jax.experiments.spec.controls import CONTROLS
from hqnn_jax.experiments.spec.experiment import Condition, Experiment
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.models import published_shnn
from hqnn_jax.training import Recipe

_DEEPEST = 30
_SECTIONS = ("datasets", "conditions", "splits", "recipe", "tuning", "analysis", "metric", "n_seeds", "seed")
# A table under one of these keys needs no `type`.
_USUAL_TYPE = {"circuit": "Circuit", "backend": "Backend", "noise": "Noise", "optimizer": "SPSA"}
_CONTROLS = {control.file_key: control for control in CONTROLS.values()}


def load_experiment(
    path: str | os.PathLike[str],
    *,
    circuits: Mapping[str, Any] | None = None,
    recipe: Mapping[str, Any] | None = None,
    oversample: bool | None = None,
    metric: str | None = None,
) -> Experiment:
    """Read an experiment file. Its data paths are relative to the file, and it can name no code.

    Where it says `circuit = "NAME"`, the circuit of that name in `circuits` is used. The settings in
    `recipe`, `oversample` and `metric` replace the file's, in every condition.
    """
    path = Path(path).expanduser()
    try:
        file = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_depth(file)
    except RecursionError:
        raise InputError(f"{path} nests its lists or tables more than {_DEEPEST} deep; flatten it.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    for key in file:
        check_choice("key of an experiment file", key, _SECTIONS)
    _put_in_circuits(_section(file, "conditions"), circuits or {})
    conditions: dict[str, Condition] = {}
    for name, table in _section(file, "conditions").items():
        table["recipe"] = _table(f"conditions.{name}.recipe", table.get("recipe", {})) | dict(recipe or {})
        table |= {} if oversample is None else {"oversample": oversample}
        conditions[name] = _condition(name, table, _table("recipe", file.get("recipe", {})), conditions)
    analysis = Comparison if len(conditions) > 1 else Overview
    options: dict[str, Any] = {name: file[name] for name in ("n_seeds", "seed") if name in file}
    options["splits"] = _splitter(_table("splits", file.get("splits", {})))
    options["analysis"] = _object(
        "analysis", _analysis_table(file) | ({"metric": metric} if metric else {}), analysis.__name__
    )
    if "tuning" in file:
        options["tuning"] = _call("tuning", Tuning, _table("tuning", file["tuning"]))
    datasets = {
        name: _dataset(name, table, path.parent) for name, table in _section(file, "datasets").items()
    }
    return Experiment(datasets, conditions, **options)


def _check_depth(value: Any, depth: int = 0) -> None:
    """Dotted keys nest without the parser noticing."""
    if depth > _DEEPEST:
        raise RecursionError
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(inner, depth + 1)


def _analysis_table(file: Mapping[str, Any]) -> dict[str, Any]:
    table = _table("analysis", file.get("analysis", {}))
    if "metric" in file and table.setdefault("metric", file["metric"]) != file["metric"]:
        raise InputError("The experiment file gives two metrics, at its top and under [analysis]; keep one.")
    return table


def _splitter(table: dict[str, Any]) -> Any:
    if table.get("type") in SCIKIT_LEARN_SPLITTERS:
        return _call("splits", getattr(model_selection, table.pop("type")), table)
    return _object("splits", table, Folds.__name__)


def _section(file: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not file.get(key):
        raise InputError(f"The experiment file has no {key}; add a table such as [{key}.NAME].")
    return _table(key, file[key])


def _put_in_circuits(conditions: Mapping[str, Any], circuits: Mapping[str, Any]) -> None:
    """Replace the name of each learner's circuit by the circuit itself."""
    unused = set(circuits)
    for name, table in conditions.items():
        learner = _table(f"conditions.{name}", table).get("learner")
        if isinstance(learner, dict) and isinstance(wanted := learner.get("circuit"), str):
            if wanted not in circuits:
                raise InputError(
                    f"conditions.{name} uses the circuit {wanted!r}, and a file never imports code; pass it "
                    "with --circuit FILE.py:NAME, or in Python as circuits={NAME: circuit}."
                )
            learner["circuit"] = circuits[wanted]
            unused.discard(wanted)
    if unused:
        raise InputError(f'No learner uses the circuit {min(unused)!r}; give one circuit = "{min(unused)}".')


def _table(where: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} must be a table of settings, not {value!r}.")
    return dict(value)


def _dataset(name: str, table: Any, folder: Path) -> Dataset:
    options = _table(f"datasets.{name}", {"source": table} if isinstance(table, str) else table)
    options.setdefault("source", name)
    for key in {"source", "local_copy", "test_file"} & options.keys():
        beside = folder / Path(str(options[key])).expanduser()
        # A bare word that names no file is a built-in dataset.
        options[key] = beside if beside.suffix or beside.is_file() else options[key]
    return _call(f"datasets.{name}", load_dataset, options)


def _condition(name: str, table: Any, recipe: dict[str, Any], earlier: Mapping[str, Condition]) -> Condition:
    where = f"conditions.{name}"
    options = _table(where, table)
    inherited: dict[str, Any] = {}
    own_recipe = _table(f"{where}.recipe", options.pop("recipe", {}))
    for key in options.keys() & _CONTROLS.keys():
        check_choice(f"earlier condition in {where}.{key}", options[key], earlier)
        if inherited or "learner" in options:
            raise InputError(f"{where} takes just one of learner, {', '.join(_CONTROLS)}.")
        hybrid = earlier[options.pop(key)]
        inherited = vars(hybrid) | {"learner": _CONTROLS[key].make(hybrid.learner), "sweeps": ()}
        recipe = vars(hybrid.recipe)
    options["recipe"] = {"type": Recipe.__name__, **recipe, **own_recipe}
    if isinstance(options.get("learner"), str):
        options["learner"] = {"type": options["learner"]}
    built = {key: _value(f"{where}.{key}", value) for key, value in options.items()}
    if isinstance(steps := built.get("preprocess"), tuple):
        built["preprocess"] = make_pipeline(*steps) if steps else None
    return _call(where, Condition, inherited | built)


def _value(where: str, value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_value(where, item) for item in value)
    key = where.rpartition(".")[2]
    if isinstance(value, dict) and key not in ("param_grid", "param_distributions"):
        return _object(where, value, _USUAL_TYPE.get(key))
    return value


def _object(where: str, table: Any, usual_type: str | None) -> Any:
    options = _table(where, table)
    name = options.pop("type", usual_type)
    if name is None:
        raise InputError(f'{where} needs a type, such as type = "SerialHybrid" or type = "PCA".')
    types = {item.__name__: item for item in (*loadable_classes(), published_shnn)}
    check_choice(f"type of {where}", name, [*types, *BOOSTER_CLASSES])
    if name in BOOSTER_CLASSES:
        # They take any keyword, so a mistyped one would have no effect.
        types[name] = booster_class(name)
        for key in options:
            check_choice(f"setting of {where}", key, settings_of(types[name]()))
    return _call(where, types[name], {key: _value(f"{where}.{key}", value) for key, value in options.items()})


def _call(where: str, build: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(build).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in options:
            check_choice(f"setting of {where}", key, [name for name in parameters if name != "parent"])
    try:
        return build(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {where}: {error}") from error
