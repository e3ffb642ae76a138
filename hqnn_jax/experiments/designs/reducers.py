"""How best to shrink a wide table to a few qubits: reducers × learners, and a sweep over qubit counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from hqnn_jax.circuits import Circuit
from hqnn_jax.data import (
    AngleScaler,
    Dataset,
    Folds,
    ForestImportanceReducer,
    ForestProximityReducer,
    PCAReducer,
)
from hqnn_jax.data.columns.names import several
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.analysis.comparison import check_folds
from hqnn_jax.experiments.designs.inputs import Folder, binary_dataset, changed_recipe, chosen
from hqnn_jax.experiments.designs.reducer_result import ReducerAnalysis, ReducerResult
from hqnn_jax.experiments.designs.rounds import carry_out, in_passes
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, MatchedControl, Splitter
from hqnn_jax.models import VQC
from hqnn_jax.training import Recipe

STUDY_VQC = VQC(Circuit(rotation="Y"))

# Each learner, from the VQC of the qubit count.
_LEARNERS: dict[str, Callable[[VQC], Any]] = {
    "vqc": lambda vqc: vqc,
    "mlp": MatchedControl,
    "logistic": lambda _: LogisticRegression(max_iter=1000),
}
_THRESHOLD_RULE = Recipe(monitor="mcc", smooth_threshold=False)
_TREES, _EXPLORATORY_SPLITS = 100, 10


def reducer_study(
    data: Any,
    *,
    reducers: Sequence[str] | Mapping[str, Any] = ("pca", "rf-importance", "rf-proximity"),
    learners: Sequence[str] | Mapping[str, Any] = ("vqc", "mlp", "logistic"),
    n_qubits: int = 8,
    sweep_qubits: Sequence[int] = (2, 3, 4, 5, 6, 8, 10),
    exploratory_qubits: Sequence[int] = (12,),
    exploratory_splits: int = _EXPLORATORY_SPLITS,
    n_splits: int = 10,
    n_repeats: int | None = None,
    splits: Splitter | None = None,
    n_trees: int = _TREES,
    vqc: VQC = STUDY_VQC,
    recipe: Recipe | Mapping[str, Any] | None = None,
    oversample: bool = False,
    metric: str | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> ReducerResult:
    """Compare ways to reduce a table of two classes to one angle per qubit, on shared splits.

    Args:
        data: A `Dataset`, an (X, y) pair, a path or a built-in name. `load_dataset` names the positive class.
        reducers: Of "pca", "rf-importance" and "rf-proximity". Or {name: one of those, or your own
            scikit-learn transformer with an `n_components` parameter}.
        learners: Of "vqc", "mlp" (matched to the VQC) and "logistic". Or {name: one of those, or your
            own estimator or Linen module}.
        n_qubits: The features that the final comparison of every reducer and learner keeps.
        sweep_qubits: The counts at which each reducer is tested against "pca", under "vqc". Where either
            is absent, the first of its kind stands in.
        exploratory_qubits: Further counts, which run on few splits and are in no test.
        exploratory_splits: How many splits those get.
        n_splits: Stratified folds. They keep a dataset's groups together.
        n_repeats: Passes over the folds, each shuffled anew; by default five, or one forward in time.
        splits: Another splitter, in place of `n_splits` and `n_repeats`.
        n_trees: Of the one forest that each split grows.
        vqc: The model whose circuit is given each qubit count.
        recipe: Changes to the study's recipe, such as {"lr": 0.03}, or a `Recipe` in its place.
        oversample: Run SMOTE on the reduced fit rows.
        metric: A score in place of MCC, for stopping, the threshold and the sentences.
        alpha: The level of the tests.
        seed: The root of every random choice.
        record_path, n_jobs, cluster: As in `decide`.
    """
    check_count("exploratory_splits", exploratory_splits)
    if not isinstance(vqc, VQC):
        raise InputError(f"vqc must be a VQC, such as VQC(Circuit(n_layers=3)), not {vqc!r}.")
    transformers = _reducers(reducers, n_trees)
    makers = _named("learner", learners, _LEARNERS, own=lambda learner: lambda _: learner)
    analysis = ReducerAnalysis(
        reducers=tuple(transformers),
        learners=tuple(makers),
        n_qubits=n_qubits,
        sweep_qubits=tuple(several(sweep_qubits)),
        exploratory_qubits=tuple(several(exploratory_qubits)),
        alpha=alpha,
        metric=metric or "mcc",
    )
    if exploratory_splits != _EXPLORATORY_SPLITS and not analysis.exploratory:
        raise InputError("exploratory_splits (--exploratory-splits) needs exploratory qubits; name some.")
    dataset = binary_dataset(data)
    splitter = _splitter(n_splits, n_repeats, splits, dataset)
    _check_width(dataset, max(point.n_qubits for point in analysis.points))
    has_module = any(Condition(make(vqc)).is_module for make in makers.values())
    recipe = changed_recipe(study_recipe(dataset.n_samples) if has_module else _THRESHOLD_RULE, recipe)
    if metric is not None:
        recipe = replace(recipe, metric=metric, monitor="metric")
    conditions = {}
    for point in analysis.points:
        learner = makers[point.learner](vqc.clone(circuit=replace(vqc.circuit, n_qubits=point.n_qubits)))
        reducer = clone(transformers[point.reducer]).set_params(n_components=point.n_qubits)
        conditions[point.name] = Condition(
            learner,
            preprocess=_preprocessing(reducer, learner, dataset.n_samples),
            recipe=recipe,
            oversample=oversample,
            max_splits=exploratory_splits if point in analysis.exploratory else None,
        )
    experiment = Experiment(
        {dataset.name: dataset}, conditions, splits=splitter, seed=seed, analysis=analysis
    )
    return carry_out(experiment, record_path, n_jobs, cluster)


def study_recipe(n_rows: int) -> Recipe:
    """Patience counts epochs, so a small table gets small batches, or it would stop after a few steps."""
    batch_size = min(max(n_rows // 40, 16), 128)
    sizes: dict[str, Any] = {"batch_size": batch_size, "max_epochs": 50, "patience": 8, "weight_decay": 0.0}
    return replace(_THRESHOLD_RULE, loss="cross_entropy", lr=0.05, averaging=None, **sizes)


def _named(kind: str, given: Any, built_in: Mapping[str, Any], own: Callable[[Any], Any]) -> dict[str, Any]:
    """{name: a built-in entry, or `own` of the user's object}."""
    if not isinstance(given, Mapping) or not given:
        return {name: built_in[name] for name in chosen(kind, given, built_in)}
    for item in given.values():
        if isinstance(item, str):
            check_choice(kind, item, built_in)
    return {str(name): built_in[item] if isinstance(item, str) else own(item) for name, item in given.items()}


def _reducers(given: Any, n_trees: int) -> dict[str, Any]:
    def checked(reducer: Any) -> Any:
        is_transformer = hasattr(reducer, "fit_transform") and not isinstance(reducer, type)
        if not (is_transformer and "n_components" in reducer.get_params()):
            raise InputError(
                f"A reducer is a scikit-learn transformer with n_components, such as PCA(), not {reducer!r}."
            )
        return reducer

    check_count("The number of trees", n_trees)
    built_in = {
        "pca": PCAReducer(),
        "rf-importance": ForestImportanceReducer(n_trees=n_trees),
        "rf-proximity": ForestProximityReducer(n_trees=n_trees),
    }
    reducers = _named("reducer", given, built_in, own=checked)
    forests = built_in["rf-importance"], built_in["rf-proximity"]
    if n_trees != _TREES and not any(reducer in forests for reducer in reducers.values()):
        raise InputError("n_trees (--trees) needs the reducer 'rf-importance' or 'rf-proximity'; add one.")
    return reducers


def _preprocessing(reducer: Any, learner: Any, n_rows: int) -> Pipeline:
    # Angles go by rank. By range, a few outliers would squeeze all other rows into a small part of [0, π].
    steps = [reducer, QuantileTransformer(n_quantiles=min(max(n_rows // 20, 2), 100)), AngleScaler()]
    if isinstance(learner, MatchedControl):
        # Inputs that are all positive slow an MLP's training, which would favour the VQC.
        steps.append(StandardScaler(with_std=False))
    return make_pipeline(*steps)


def _splitter(n_splits: int, n_repeats: int | None, splits: Splitter | None, dataset: Dataset) -> Splitter:
    if splits is not None and (n_splits, n_repeats or 5) != (10, 5):
        raise InputError("splits replaces n_splits and n_repeats; set them on the splitter.")
    check_folds(splits)
    if splits is None and n_repeats is None:
        return in_passes(Folds(n_splits), {dataset.name: dataset})[0]
    return splits or Folds(n_splits, repeats=n_repeats or 0)


def _check_width(dataset: Dataset, most_qubits: int) -> None:
    """Text columns widen when they are encoded, so with those the reducers decide."""
    if most_qubits > dataset.n_features and dataset.X.select_dtypes("category").empty:
        raise InputError(
            f"{dataset.name!r} has {dataset.n_features} features, too few to reduce to {most_qubits} qubits; "
            "lower n_qubits (--qubits), sweep_qubits (--sweep) and exploratory_qubits (--exploratory)."
        )
