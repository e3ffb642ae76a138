"""The main job: a hybrid against its controls, as an experiment for the runner."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn

from hqnn_jax.circuits import Noise
from hqnn_jax.controls import CONTROLS
from hqnn_jax.data import Dataset, Folds
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.comparison_result import BenchmarkResult
from hqnn_jax.experiments.analysis.verdict import DEFAULT_MARGIN
from hqnn_jax.experiments.designs.baselines.registry import entries, get_baseline
from hqnn_jax.experiments.designs.kernel_trials import kernel_tuning
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, Splitter, as_datasets
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep, Sweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SerialHybrid
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.training import Recipe

_DEFAULT_RECIPE = Recipe()
_log = logging.getLogger("hqnn_jax")


def run_benchmark(
    datasets: Mapping[str, Any],
    hybrid: nn.Module | QuantumKernelClassifier | None = None,
    *,
    n_splits: int = 10,
    n_repeats: int = 1,
    n_seeds: int = 1,
    validation_folds: int = 5,
    splits: Splitter | None = None,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe = _DEFAULT_RECIPE,
    controls: Sequence[str] | Mapping[str, Any] = ("matched",),
    tuning: Tuning | None = None,
    noise_levels: Sequence[float] | None = None,
    noise_channel: str = "depolarizing",
    noise_position: str = "all",
    shot_counts: Sequence[int] | None = None,
    alpha: float = 0.05,
    metric: MetricLike | None = None,
    margin: float = DEFAULT_MARGIN,
    test: str = "corrected-t",
    seed: int = 0,
    record_path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    cluster: Any = None,
    share_compiled_code: bool = False,
) -> BenchmarkResult:
    """Train a hybrid and its controls on the same folds, and judge the difference.

    Args:
        datasets: {name: data}, each a `Dataset`, an (X, y) pair, a path or a built-in name.
        hybrid: Any Linen or NNX module; by default `SerialHybrid(Circuit())`. Or a `QuantumKernelClassifier`,
            whose matched control is an RBF SVM; both are then tuned, even without `tuning`.
        n_splits: Stratified outer folds. They keep a dataset's groups together.
        n_repeats: Passes over the folds, each shuffled anew.
        n_seeds: Initialisations per fold. A fold's score is their mean.
        validation_folds: One in this many training rows validates.
        splits: Another splitter, such as `ForwardFolds()`, in place of the three fold options.
        preprocess: A scikit-learn transformer for every model, fitted on the fit rows.
        oversample: Run SMOTE on the fit rows.
        recipe: How every model trains.
        controls: Of "matched", "separable", "frozen" and "fourier", and the baselines, such as "xgboost".
            Or {name: one of those, a learner, or a function that makes a learner from the hybrid}.
            The first gives the main verdict.
        tuning: Equal trials for every model, on inner folds.
        noise_levels: Score each trained hybrid again at these strengths of `noise_channel`,
            placed at `noise_position` ("all" or "end").
        shot_counts: Score each trained hybrid again with so many shots per row.
        alpha: The level of the tests.
        metric: The score that decides, stops training and sets the threshold; by default MCC, or r2.
            A name such as "pr_auc", "recall@0.01" or "cost:fp=1,fn=10", a function, or a `Metric`.
        margin: The difference in score within which two models count as equivalent. For an error or a cost
            the default is 2% of a guess's score.
        test: "corrected-t" or "wilcoxon": the test that decides.
        seed: The root of every random choice.
        record_path: A folder to keep the record in, and to resume from.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
        share_compiled_code: Compile once for all small tables, by padding them. It changes rounding.
    """
    hybrid = SerialHybrid() if hybrid is None else as_linen(hybrid)
    if not isinstance(hybrid, nn.Module | QuantumKernelClassifier):
        raise InputError(
            "hybrid must be a Linen module, such as SerialHybrid(Circuit()), or a QuantumKernelClassifier, "
            f"not {hybrid!r}."
        )
    analysis = Comparison(alpha=alpha, margin=margin, test=test, metric=metric)
    folds = Folds(n_splits, repeats=n_repeats, validation_folds=validation_folds)
    if splits is not None and folds != Folds():
        raise InputError(
            "splits replaces n_splits, n_repeats and validation_folds; set them on the splitter."
        )
    sweeps: list[Sweep] = []
    if noise_levels is not None:
        sweeps.append(NoiseSweep(noise_levels, channel=noise_channel, position=noise_position))
    elif Noise(channel=noise_channel, position=noise_position) != Noise():
        _log.warning("The channel and position of noise have no effect without noise_levels (--noise).")
    if shot_counts is not None:
        sweeps.append(ShotSweep(shot_counts))
    if sweeps and isinstance(hybrid, QuantumKernelClassifier):
        raise InputError(
            "A kernel cannot be scored again under --noise or --shots, as it must train with them; "
            "use QuantumKernelClassifier(noise=..., shots=...)."
        )
    shared = Condition(
        hybrid,
        preprocess=preprocess,
        recipe=recipe,
        oversample=oversample,
    )
    loaded = as_datasets(datasets)
    conditions = {"hybrid": replace(shared, sweeps=sweeps), **_controls(shared, controls, _task_of(loaded))}
    experiment = Experiment(
        loaded,
        conditions,
        splits=folds if splits is None else splits,
        n_seeds=n_seeds,
        seed=seed,
        tuning=kernel_tuning(conditions, loaded.values(), tuning),
        analysis=analysis,
    )
    return analysis.read(run(experiment, record_path, n_jobs=n_jobs, cluster=cluster))


def _task_of(datasets: Mapping[str, Dataset]) -> str:
    return next(iter(datasets.values())).task


def _controls(hybrid: Condition, asked: Sequence[str] | Mapping[str, Any], task: str) -> dict[str, Condition]:
    if not isinstance(asked, Mapping):
        asked = {_condition_name(kind): kind for kind in ([asked] if isinstance(asked, str) else asked)}
    if "hybrid" in asked:
        raise InputError("A control cannot be called 'hybrid', which names the model on trial; rename it.")
    return {
        name: replace(hybrid, learner=_learner(given, hybrid.learner, task)) for name, given in asked.items()
    }


def _condition_name(kind: Any) -> str:
    if not isinstance(kind, str):
        raise InputError(f'Give your own control a name, as in controls={{"mine": ...}}; {kind!r} has none.')
    return CONTROLS[kind].condition if kind in CONTROLS else kind


def _learner(given: Any, hybrid: Any, task: str) -> Any:
    if isinstance(given, str):
        check_choice("control", given, [*CONTROLS, *entries(task, optional=True)])
        learner = CONTROLS[given].make(hybrid) if given in CONTROLS else get_baseline(given, task)
        return learner.learner if isinstance(learner, Condition) else learner
    given = as_linen(given)
    is_learner = isinstance(given, nn.Module) or hasattr(given, "fit") or not callable(given)
    return given if is_learner else given(hybrid)
