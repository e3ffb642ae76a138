"""The methods paragraph, in plain text. Every statement comes from the record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hqnn_jax.errors import joined
from hqnn_jax.experiments import Record, Result
from hqnn_jax.experiments.analysis.summaries import fit_facts
from hqnn_jax.records.record import DatasetRecord
from hqnn_jax.reporting.selection import metric_label

Settings = Mapping[str, Any]

_MOST_NAMED = 8
# The findings that say how rows were kept together.
_GROUPING = {"COPIES", "GROUP_COLUMN", "BLOCKS"}
_LOSSES = {
    "focal": "the focal loss (Lin et al. 2017)",
    "cross_entropy": "cross-entropy",
    "auto": "cross-entropy",
}
_ENCODINGS = {
    "reuploading": "data re-uploading (Pérez-Salinas et al. 2020)",
    "iqp": "the IQP encoding (Havlíček et al. 2019)",
}
_KERNELS = {"fidelity": "fidelity kernel", "projected": "projected kernel (Huang et al. 2021)"}
_FEATURES = {
    "QuantumFeatures": "the readouts of an untrained circuit as further columns",
    "FourierFeatures": "as many random Fourier features as further columns",
}
_LEARNERS = _FEATURES | {
    "SerialHybrid": "a dense layer, a circuit and a linear output",
    "ParallelHybrid": "a circuit beside a classical branch",
    "VQC": "a variational circuit",
    "MLP": "a multilayer perceptron",
    "MatchedControl": "a multilayer perceptron matched in size to the hybrid",
    "LogisticRegression": "logistic regression",
    "HistGradientBoostingClassifier": "gradient-boosted trees",
    "HistGradientBoostingRegressor": "gradient-boosted trees",
    "RBFKernelClassifier": "a support-vector machine with an RBF kernel",
}


def methods(result: Result) -> str:
    record = result.record
    parts = (_data, _splits, _models, _training, _tuning)
    sentences = [sentence for part in parts for sentence in part(record)]
    return " ".join([*sentences, *_score(result), *result.methods(), *_failures(record), *_software(record)])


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
        f"{_counted(n_splits, 'split')} with {_counted(n_seeds, 'seed')} each, and a "
        "split's score is its mean over seeds."
    )
    if n_grouped := sum(
        data.test_groups is not None or _has_groups(data) for data in record.datasets.values()
    ):
        where = f"In {n_grouped} of the tables, groups" if len(record.datasets) > 1 else "Groups"
        yield f"{where} of related or equal rows stayed on one side of every split."
    yield (
        "Part of each split's training rows was held out for validation. Filling gaps, encoding and scaling "
        "were fitted on the remaining rows alone."
    )


def _models(record: Record) -> Iterator[str]:
    described = []
    for name in record.conditions[:_MOST_NAMED]:
        settings = _condition(record, name)
        sizes = [fit_facts(record, dataset, name)["n_parameters"] for dataset in record.datasets]
        learners = [trial.get("model", settings["learner"]) for trial in record.trials.get(name, [{}])]
        details = [" or ".join(dict.fromkeys(map(_learner, learners)))]
        details += [f"after {_class(settings['preprocess'])}"] if settings.get("preprocess") else []
        details += [f"{_span(filter(None, sizes))} parameters"] if any(sizes) else []
        described.append(f"{name} ({'; '.join(details)})")
    if (n_more := len(record.conditions) - _MOST_NAMED) > 0:
        described.append(f"{n_more} more that the record lists")
    yield f"The model{'s were' if len(described) > 1 else ' was'} {joined(described)}."
    oversampled = [name for name in record.conditions if _condition(record, name)["oversample"]]
    if oversampled and any(data.task != "regression" for data in record.datasets.values()):
        whose = "" if len(oversampled) == len(record.conditions) else f" for {_names(oversampled)}"
        yield f"SMOTE (Chawla et al. 2002) evened out the classes of those rows{whose}, and of no others."


def _learner(learner: Any) -> str:
    kind, settings = _class(learner), _arguments(learner)
    if kind == "Pipeline":
        first, last = (_items(_items(settings["steps"])[place])[1] for place in (0, -1))
        return _learner(last) + (f" with {_learner(first)}" if _class(first) in _FEATURES else "")
    if kind in ("GridSearchCV", "RandomizedSearchCV"):
        return f"{_learner(settings['estimator'])}, tuned on inner folds"
    if kind == "QuantumKernelClassifier":
        return f"a support-vector machine with the {_KERNELS[settings['kernel']]} of {_encoding(settings)}"
    text, circuit = _LEARNERS.get(kind, kind), _arguments(settings.get("circuit"))
    if "n_qubits" in circuit:
        text += f"; {_counted(circuit['n_qubits'], 'qubit')}"
    if "n_layers" in circuit:
        entangler = circuit["entangler"] if isinstance(circuit["entangler"], str) else "custom"
        layers = _counted(circuit["n_layers"], "layer" if entangler == "none" else f"{entangler} layer")
        text += f", {layers} and {_encoding(circuit)}"
        text += " with trained scales" * circuit["input_scales"]
        text += ", read out by Z and the ZZ of neighbours" * (circuit["readout"] == "neighbours")
    backend = _arguments(settings.get("backend"))
    remarks = {
        ", without entangling gates": circuit.get("separable") or circuit.get("entangler") == "none",
        ", with frozen circuit weights": settings.get("frozen"),
        ", under noise": backend.get("noise"),
        f", with {backend.get('shots')} shots": backend.get("shots"),
    }
    return text + "".join(remark for remark, holds in remarks.items() if holds)


def _encoding(settings: Settings) -> str:
    name = settings["encoding"]
    return _ENCODINGS.get(name, f"the {name} encoding") if isinstance(name, str) else "a custom encoding"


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

    def span(setting: str) -> str:
        values = [each[setting] for each in tried if isinstance(each[setting], int | float)]
        return _span(float(f"{v:.2g}") if setting == "weight_decay" else v for v in values) if values else ""

    loss, optimiser = shared["loss"], shared["optimizer"]
    loss = _LOSSES.get(loss, "squared error") if isinstance(loss, str) else "a custom loss"
    if all(data.task == "regression" for data in record.datasets.values()) and isinstance(
        shared["loss"], str
    ):
        loss = "squared error"
    details = [f"batches of up to {span('batch_size')} rows", f"at most {span('max_epochs')} epochs"]
    if optimiser is None:
        details.insert(0, f"a learning rate of {span('lr')}" if span("lr") else "a learning-rate schedule")
    details += [f"a weight decay of {span('weight_decay')}"] * any(each["weight_decay"] for each in tried)
    details += ["class weights"] * bool(shared["class_weight"])
    details += [f"a running mean of the weights over {shared.get('averaging')} steps"] * bool(
        shared.get("averaging")
    )
    if patience := span("patience"):
        details.append(f"early stopping on the validation rows after {patience} epochs without a gain")
    how = "Adam (Kingma and Ba 2015)" if optimiser is None else f"the optimiser {_class(optimiser)}"
    return f"on {loss} by {how}, with {joined(details)}"


def _tuning(record: Record) -> Iterator[str]:
    if not record.trials:
        return
    every = [trial for trials in record.trials.values() for trial in trials]
    who, count = _names(list(record.trials)), _span(map(len, record.trials.values()))
    varied = joined(sorted({setting for trial in every for setting in trial}))
    if record.has_inner_folds():
        n_folds = _arguments(record.settings["tuning"])["inner_folds"]
        yield (
            f"On each split, {who} each tried {_counted(count, 'setting')} of {varied} on {n_folds} inner "
            "folds of its training rows."
        )
        return
    choices = [fit.choice for fit in record.fits.values() if fit.choice]
    by = joined(dict.fromkeys(choice["by"] for choice in choices) or ["score"])
    yield (
        f"For each split and seed, {who} each trained {_counted(count, 'candidate')} (varying {varied}), and "
        f"the one with the best {by} on the validation rows was scored."
    )
    if factors := sorted({trial["decay_factor"] for trial in every if "decay_factor" in trial}):
        listed = joined(f"{each:g}" for each in factors)
        yield f"The decay_factor ({listed}) multiplies the recipe's weight decay."
    if any(trial["dropped"] for choice in choices for trial in choice["trials"]):
        yield "Candidates that were far behind on those rows were dropped early."


def _score(result: Result) -> Iterator[str]:
    labels = dict.fromkeys(metric_label(result.metric_for(dataset)) for dataset in result.record.datasets)
    names = {"MCC": "the Matthews correlation coefficient, MCC (Matthews 1975)"}
    if any(data.task == "binary" for data in result.record.datasets.values()):
        yield "Decision thresholds were chosen on the validation rows."
    yield f"The score on the test rows is {' or '.join(names.get(label, label) for label in labels)}."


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
    return described.get("class", "of our own") if isinstance(described, Mapping) else str(described)


def _arguments(described: Any) -> Settings:
    return described.get("arguments", {}) if isinstance(described, Mapping) else {}


def _mapping(described: Any) -> Settings:
    return dict(described["mapping"]) if described else {}


def _items(described: Any) -> Sequence[Any]:
    return described["tuple"] if isinstance(described, Mapping) else described


def _has_groups(data: DatasetRecord) -> bool:
    source, found = data.source or {}, {finding.code for finding in data.findings}
    return bool(found & _GROUPING or source.get("group") or source.get("keep_duplicates_together"))


def _span(values: Iterable[float]) -> str:
    """
    >>> _span([2000, 2000]), _span([0.5, 0.01])
    ('2,000', '0.01 to 0.5')
    """
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{end:,}" for end in (ordered[0], ordered[-1])))


def _counted(count: object, thing: str) -> str:
    return f"{count} {thing}{'s' * (str(count) != '1')}"


def _names(names: Sequence[str]) -> str:
    return joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} of the models"
