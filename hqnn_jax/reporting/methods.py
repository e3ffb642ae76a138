"""The methods of a paper, in plain text. Every statement comes from the record."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hqnn_jax.errors import InputError, joined
from hqnn_jax.experiments import MatchedControl, Record, Result
from hqnn_jax.experiments.catalog import loadable_classes, rebuilt
from hqnn_jax.experiments.running.choosing import FEWEST_KEPT, RUNGS, SCREENING_ROWS
from hqnn_jax.models import count_parameters
from hqnn_jax.models.controls import matched_controls
from hqnn_jax.records.record import DatasetRecord
from hqnn_jax.reporting.learner_text import Glossary, call, counted, noise_kind, one_family
from hqnn_jax.reporting.selection import metric_label
from hqnn_jax.settings.description import as_call
from hqnn_jax.training.recipe import AUTO, PRIOR_PRECISION, Recipe

Settings = Mapping[str, Any]

_MOST_NAMED, _MOST_CANDIDATES = 12, 24
_KEPT_TOGETHER = {
    "COPIES": "the copies of a row",
    "GROUP_COLUMN": "the rows of one group",
    "BLOCKS": "blocks of neighbouring rows",
}
# An optimiser of these classes has a rate of its own.
_READY_MADE = ("GradientTransformation", "MultiSteps")
_NO_FEATURES = {"ID_COLUMN": "only name the rows", "LABEL_COPY": "repeat the target"}


def methods(result: Result) -> str:
    """Paragraphs, with an empty line between them."""
    record, glossary = result.record, Glossary()
    models = list(_models(record, glossary))
    paragraphs = [
        [*_data(record), *_splits(record)],
        *([each] for each in models),
        list(glossary.definitions()),
        [*_training(record), *_tuning(record)],
        [*_score(result), *_sweeps(record), *result.methods()],
        [*_failures(record), *_software(record)],
    ]
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs if sentences)


def _data(record: Record) -> Iterator[str]:
    is_one_table = _class(record.settings["splits"]) == "NestedRows"
    if len(record.datasets) > 1 and not is_one_table:
        sizes = _span(len(data.y) for data in record.datasets.values())
        widths = _span(data.n_features for data in record.datasets.values())
        yield f"We used {len(record.datasets)} tables of {sizes} rows and {widths} features."
        return
    name, data = next(iter(record.datasets.items()))
    name = _arguments(record.settings["analysis"])["table"] if is_one_table else name
    kind = f", {int(data.y.sum()):,} of them positive," if data.task == "binary" else ""
    yield f"The table {name} has {len(data.y):,} rows{kind} and {data.n_features:,} features."
    if (n_sampled := _arguments(record.settings["splits"]).get("n_rows", len(data.y))) < len(data.y):
        yield f"All models ran on a sample of {n_sampled:,} of these rows."


def _splits(record: Record) -> Iterator[str]:
    splitter = record.settings["splits"]
    if _class(splitter) in ("Subsample", "NestedRows"):
        splitter = _arguments(splitter)["splits"]
    count = _arguments(splitter).get("n_splits")
    stratified = "stratified " * all(data.task != "regression" for data in record.datasets.values())
    rule = {
        "Folds": f"{stratified}{count}-fold cross-validation",
        "ForwardFolds": f"{count} folds that train on earlier rows and test on later ones",
        "HoldoutFolds": f"one {stratified}test set, with {count} folds of the other rows",
        "GivenSplit": "the split that came with the data",
    }.get(_class(splitter), f"the splitter {_class(_arguments(splitter).get('splitter', splitter))}")
    sizes = [record.extent(dataset, name) for dataset in record.datasets for name in record.conditions]
    n_splits, n_seeds = _span(size.n_splits for size in sizes), _span(size.n_seeds for size in sizes)
    yield (
        f"All models shared their splits, which came from {rule}. A model ran on "
        f"{counted(n_splits, 'split')} with {counted(n_seeds, 'seed')} each, and a "
        "split's score is its mean over seeds."
    )
    tables = list(record.datasets.values())
    for rows, count in Counter(rows for data in tables for rows in _kept_together(data)).items():
        where = f"In {count} of the tables, " if count < len(tables) else ""
        yield f"{where}{rows} stayed on one side of every split.".capitalize()
    if _class(splitter) == "Folds" and (count := sum(map(_has_times, tables))):
        yield f"In {count} of the tables, which have times, the folds test on later rows than they train on."
    found = {finding.code for data in tables for finding in data.findings}
    if reasons := [reason for code, reason in _NO_FEATURES.items() if code in found]:
        yield f"Columns that {' or '.join(reasons)} were no features."
    first = [data.splits[0] for data in tables]
    share = _span(
        round(100 * len(each.validation) / (len(each.fit) + len(each.validation))) for each in first
    )
    yield (
        f"About {share}% of a split's training rows were held out as validation rows, and the rest are its "
        "fit rows. Missing numbers became medians, text columns were one-hot encoded and numbers "
        "standardised, all without the test rows."
    )
    oversampled = [name for name in record.conditions if _condition(record, name)["oversample"]]
    if oversampled and any(data.task != "regression" for data in tables):
        whose = "" if len(oversampled) == len(record.conditions) else f" for {_names(oversampled)}"
        yield f"SMOTE (Chawla et al. 2002) evened out the classes of the fit rows{whose}, and of no others."


def _models(record: Record, glossary: Glossary) -> Iterator[str]:
    for name in record.conditions[:_MOST_NAMED]:
        yield _model(record, name, glossary)
    if (n_more := len(record.conditions) - _MOST_NAMED) > 0:
        yield f"The record lists {n_more} more models."


def _model(record: Record, name: str, glossary: Glossary) -> str:
    """Sizes follow the number of inputs, so they are those of the most common number."""
    settings, trials = _condition(record, name), record.trials.get(name, [{}])
    described = [trial.get("model", settings["learner"]) for trial in trials]
    places = [place for place, each in enumerate(described) if described.index(each) == place]
    learners = [_rebuilt(described[place]) for place in places]
    shapes = Counter(
        (fit.n_features, _n_outputs(record.datasets[key.dataset]))
        for key, fit in record.fits.items()
        if key.condition == name and fit.n_features and fit.n_parameters
    )
    shape = max(shapes, key=shapes.__getitem__, default=(0, 1))
    sizes, varied = _sizes(record, name, shape), {setting for trial in trials for setting in trial}

    def text(place: int, learner: Any) -> str:
        size = f" ({sizes[place]:,} parameters)" if sizes.get(place) else ""
        if isinstance(learner, MatchedControl):
            learner = _as_it_ran(learner, *shape, sizes.get(place))
        if learner is None:
            return as_call(described[place]) + size
        return glossary.learner(learner, shape[1], varied) + size

    opening = f"The model {name}"
    if step := settings.get("preprocess"):
        opening += f" follows {call(built) if (built := _rebuilt(step)) is not None else as_call(step)}. It"
    if shapes:
        usual = " in most fits, where it" * (len(shapes) > 1) or " and"
        opening += f" has {counted(shape[0], 'input')}{usual}"
    if len(places) == 1:
        return f"{opening} is {text(places[0], learners[0])}."
    if family := one_family(learners):
        return f"{opening} is {family}."
    listed = [text(*each) for each in list(zip(places, learners, strict=True))[:_MOST_CANDIDATES]]
    more = f"; and {len(places) - len(listed):,} more that the record lists" * (len(places) > len(listed))
    return f"{opening} is one of: {'; '.join(f'({n}) {each}' for n, each in enumerate(listed, 1))}{more}."


def _rebuilt(described: Any) -> Any:
    """None for code of the user's, which a record does not hold."""
    try:
        return rebuilt("a model", described, loadable_classes())
    except InputError:
        return None


def _sizes(record: Record, name: str, shape: tuple[int, int]) -> dict[int, int | None]:
    """The parameters of each trial, in fits with so many inputs and outputs."""
    sizes = {}
    for key, fit in record.fits.items():
        if key.condition == name and (fit.n_features, _n_outputs(record.datasets[key.dataset])) == shape:
            if fit.choice:
                return {place: trial["n_parameters"] for place, trial in enumerate(fit.choice["trials"])}
            if key.trial is not None or name not in record.trials:
                sizes[key.trial or 0] = fit.n_parameters
    return sizes


def _as_it_ran(control: MatchedControl, n_features: int, n_outputs: int, size: int | None) -> Any:
    """The MLP, unless the release that wrote the record matched one of another size."""
    if size is None:
        return None
    hybrids = [
        each.clone(n_outputs=n_outputs) if getattr(each, "n_outputs", None) == 1 else each
        for each in (*control.after, control.hybrid)
    ]
    try:
        network = matched_controls(hybrids, n_features=n_features)[-1]
    except InputError:
        return None
    return network if count_parameters(network, n_features=n_features).total == size else None


def _n_outputs(data: DatasetRecord) -> int:
    return len(data.classes) if data.task == "multiclass" else 1


def _training(record: Record) -> Iterator[str]:
    trained = {key.condition for key, fit in record.fits.items() if fit.epochs}
    users = defaultdict(list)
    for name in record.conditions:
        if name in trained:
            users[_recipe(record, name)].append(name)
    for text, names in users.items():
        yield f"We trained {_names(names)} {text}."


def _recipe(record: Record, name: str) -> str:
    condition = _condition(record, name)
    shared = _arguments(condition["recipe"])
    # Records of format 1 hold the sizes by dataset, and later ones by fit.
    by_dataset = _mapping(_arguments(condition.get("old_rules")).get("recipe_by_dataset"))
    tried = [
        {**shared, **_mapping(by_dataset.get(key.dataset)), **tuned, **record.fits[key].sizes}
        for key, tuned in record.tuned_settings(key for key in record.fits if key.condition == name).items()
    ]

    varied = {setting for trial in record.trials.get(name, ()) for setting in trial}

    def span(setting: str) -> str:
        """Empty for one that is no number, or that the trials set."""
        values = [each[setting] for each in tried if isinstance(each[setting], int | float)]
        rounded = (float(f"{value:.6g}") if value % 1 else int(value) for value in values)
        return "" if setting in varied else _span(rounded)

    optimiser = shared["optimizer"]
    is_regression = all(d.task == "regression" for d in record.datasets.values())
    is_auto = shared["weight_decay"] == AUTO
    decay = f"{PRIOR_PRECISION:g} over the real fit rows" if is_auto else span("weight_decay")
    decay = "" if decay == "0" or "weight_decay" in varied else decay
    schedule = "" if isinstance(shared["lr"], int | float) else as_call(shared["lr"])
    weights = shared["class_weight"]
    details = {
        "a learning rate of {}": "" if _class(optimiser).startswith(_READY_MADE) else span("lr") or schedule,
        "batches of up to {} rows": span("batch_size"),
        "at most {} epochs": span("max_epochs"),
        "an L2 weight decay, added to the gradient, of {}": decay,
        "the class weights {}": weights and as_call(weights),
        "a running mean of the weights over {} steps": shared.get("averaging"),
        "a stop after {} epochs without a gain": span("patience"),
    }
    how = (
        "Adam (Kingma and Ba 2015)" if optimiser in (None, "adam") else f"the optimiser {as_call(optimiser)}"
    )
    return (
        f"on {_loss(shared, is_regression)} by {how}, with "
        f"{joined(text.format(value) for text, value in details.items() if value)}, and kept the epoch "
        f"with the best {_watched(shared, is_regression)} on the validation rows"
    )


def _loss(recipe: Settings, is_regression: bool) -> str:
    if not isinstance(loss := recipe["loss"], str):
        return f"the loss {as_call(loss)}"
    if is_regression:
        return "the squared error of the standardised target"
    if loss != "focal":
        return "cross-entropy"
    alpha = f" and alpha {recipe['focal_alpha']:g}" * (not recipe["class_weight"])
    return f"the focal loss (Lin et al. 2017) of gamma {recipe['focal_gamma']:g}{alpha}"


def _watched(recipe: Settings, is_regression: bool) -> str:
    metric, monitor = recipe.get("metric"), recipe["monitor"]
    if not isinstance(metric, str | None):
        if is_regression or monitor == "loss":
            return "loss"
        return as_call(metric) if monitor in (AUTO, "metric") else metric_label(monitor)
    known = Recipe(monitor=monitor, metric=metric, loss="squared_error" if is_regression else AUTO)
    return "loss" if known.watches_loss else metric_label(known.watched)


def _tuning(record: Record) -> Iterator[str]:
    if not record.trials:
        return
    who, count = _names(list(record.trials)), _span(map(len, record.trials.values()))
    choices = [(fit.choice, bool(fit.epochs)) for fit in record.fits.values() if fit.choice]
    if record.has_inner_folds():
        n_folds = _arguments(record.settings["tuning"])["inner_folds"]
        yield (
            f"On each split, {who} each tried {counted(count, 'candidate')} on {n_folds} inner folds of its "
            "training rows, and the one with the best mean score was trained."
        )
    else:
        by = joined(dict.fromkeys(choice["by"] for choice, _ in choices) or ["score"])
        yield (
            f"For each split and seed, {who} each trained {counted(count, 'candidate')}, and the one with "
            f"the best {by} on the validation rows was scored."
        )
    users = defaultdict(list)
    for name, trials in record.trials.items():
        users[_grid(trials)].append(name)
    yield from (f"The candidates of {_names(names)} were {grid}." for grid, names in users.items() if grid)
    dropping = {in_epochs for choice, in_epochs in choices if any(t["dropped"] for t in choice["trials"])}
    if True in dropping:
        rungs = joined(f"the best {share:.0%} after {steps} steps" for steps, share in RUNGS)
        yield f"Of a network's candidates only {rungs} went on, and at least {FEWEST_KEPT}."
    if False in dropping:
        yield (
            f"Above {2 * SCREENING_ROWS:,} fit rows, kernels first ran on {SCREENING_ROWS:,} of them, and "
            f"only the best {FEWEST_KEPT} ran on all."
        )


def _grid(trials: Sequence[Settings]) -> str:
    """Empty if the trials are just the models."""
    axes = {name: dict.fromkeys(as_call(trial.get(name)) for trial in trials) for name in trials[0]}
    if axes.keys() <= {"model"}:
        return ""
    texts = {"model": "those models", "decay_factor": "the weight decay times {}"}
    listed = (texts.get(name, f"{name} of {{}}").format(", ".join(values)) for name, values in axes.items())
    is_whole = len(trials) == math.prod(map(len, axes.values()))
    return f"{'all' if is_whole else 'some'} combinations of " * (len(axes) > 1) + " with ".join(listed)


def _score(result: Result) -> Iterator[str]:
    record = result.record
    labels = dict.fromkeys(metric_label(result.metric_for(dataset)) for dataset in record.datasets)
    names = {"MCC": "the Matthews correlation coefficient, MCC (Matthews 1975)"}
    if any(data.task == "binary" for data in record.datasets.values()):
        yield "Decision thresholds were chosen on the validation rows."
    yield f"The score on the test rows is {' or '.join(names.get(label, label) for label in labels)}."


def _sweeps(record: Record) -> Iterator[str]:
    for name in record.conditions:
        for sweep in map(_arguments, _items(_condition(record, name)["sweeps"])):
            levels = joined(f"{level:g}" if level % 1 else int(level) for level in _items(sweep["levels"]))
            how = f"{levels} shots"
            if "channel" in sweep:
                how = f"{noise_kind(sweep['channel'], sweep['position'])}, at a strength of {levels}"
            yield f"Each trained {name} was scored again with {how}."


def _failures(record: Record) -> Iterator[str]:
    if n_failed := sum(fit.failed for fit in record.fits.values()):
        yield f"Of {len(record.fits):,} fits, {n_failed:,} failed."


def _software(record: Record) -> Iterator[str]:
    versions = record.environment["packages"]
    devices = dict.fromkeys(layer["device"] for fit in record.fits.values() for layer in fit.circuits)
    if devices:
        yield f"Circuits ran on the PennyLane device {joined(list(devices))}."
    yield (
        f"We used hqnn_jax {versions.get('hqnn-jax')} with the seed {record.settings['seed']}, "
        f"JAX {versions.get('jax')}, PennyLane {versions.get('pennylane')} (Bergholm et al. 2018) and "
        f"scikit-learn {versions.get('scikit-learn')} (Pedregosa et al. 2011)."
    )


def _condition(record: Record, name: str) -> Settings:
    return _arguments(record.settings["conditions"][name])


def _class(described: Any) -> str:
    if isinstance(described, Mapping):
        return described.get("class", described.get("object", ""))
    return str(described)


def _arguments(described: Any) -> Settings:
    return described.get("arguments", {}) if isinstance(described, Mapping) else {}


def _mapping(described: Any) -> Settings:
    return dict(described["mapping"]) if described else {}


def _items(described: Any) -> Sequence[Any]:
    return described["tuple"] if isinstance(described, Mapping) else described


def _kept_together(data: DatasetRecord) -> list[str]:
    source, found = data.source or {}, {finding.code for finding in data.findings}
    given = {
        "GROUP_COLUMN": source.get("group") or data.test_groups is not None,
        "COPIES": source.get("keep_duplicates_together"),
    }
    return [rows for code, rows in _KEPT_TOGETHER.items() if code in found or given.get(code)]


def _has_times(data: DatasetRecord) -> bool:
    return bool((data.source or {}).get("time")) or "TIME_COLUMN" in data.findings.codes


def _span(values: Iterable[float]) -> str:
    """
    >>> _span([2000, 2000]), _span([0.5, 0.01])
    ('2,000', '0.01 to 0.5')
    """
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:,}" for end in ordered[:1] + ordered[-1:]))


def _names(names: Sequence[str]) -> str:
    return joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} of the models"
