"""A hybrid against its controls: `run_benchmark` with a fixed design, and `decide` with one that grows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn

from hqnn_jax.circuits import Noise
from hqnn_jax.data import Folds
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.comparison_result import ComparisonResult
from hqnn_jax.experiments.designs.baseline_models import get_baseline
from hqnn_jax.experiments.designs.inputs import Folder, named_tables
from hqnn_jax.experiments.designs.rounds import carry_out, in_passes
from hqnn_jax.experiments.designs.sides import Treatment, control_names
from hqnn_jax.experiments.spec.candidates import count_trials, default_hybrids
from hqnn_jax.experiments.spec.controls import CONTROLS, kernel_tuning
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, Splitter
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep, Sweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SerialHybrid
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.records.scores import MetricLike
from hqnn_jax.training import Recipe


def decide(
    datasets: Any,
    hybrid: Any = None,
    *,
    metric: MetricLike | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
    max_fits: int | None = None,
    control: Any = None,
    context: Mapping[str, Any] | None = None,
    controls: Sequence[str] = (),
    splits: Splitter | None = None,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe | Mapping[str, Any] | None = None,
    tuning: Tuning | None = None,
    noise_levels: Sequence[float] | None = None,
    noise_channel: str = "depolarizing",
    noise_position: str = "all",
    shot_counts: Sequence[int] | None = None,
    seed: int = 0,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> ComparisonResult:
    """Answer whether the best hybrid gains the margin over the best control, in as many rounds as help.

    In every fit each side trains as many candidates, and keeps the best on that fit's validation rows.

    Args:
        datasets: A path, a built-in name, an (X, y) pair or a `Dataset`; or {name: one of those}.
        hybrid: A Linen module or a scikit-learn estimator, or a list of them; by default four circuits.
            `QuantumFeatures` go before boosted trees, against Fourier features and the trees alone.
            Here and below, a `Condition` keeps its own preprocessing, oversampling and recipe.
        metric: The score that decides; by default MCC, or r2 for regression.
        margin: The smallest gain that matters; by default 0.02, or for an error or a cost 2% of a guess's.
        alpha: The level of the bounds. Several datasets share it.
        max_fits: The most scored fits of hybrid and control together on one dataset, without their trials
            and the context. The default follows the cost of a fit.
        control: What the hybrid must beat; or a list; by default MLPs of its size, or RBF machines.
        context: {name: learner} to show under the answer, in place of the usual three. {} shows none.
        controls: More for the context, by the names that `run_benchmark` takes, such as "catboost".
        splits: By default `Folds(10)`. Random folds are repeated as needed; other splits only get more seeds.
        preprocess: A scikit-learn transformer for every model, fitted on the fit rows.
        oversample: Run SMOTE on the fit rows.
        recipe: How every model trains: a `Recipe`, or its settings, such as {"lr": 0.03}. A list gives
            candidates. The weight decay is chosen unless it is given.
        tuning: Trials of your own, in place of all those above. The default is then `SerialHybrid()`.
        noise_levels: Score each chosen hybrid again at these strengths of `noise_channel`,
            placed at `noise_position` ("all" or "end").
        shot_counts: Score each chosen hybrid again with so many shots per row.
        seed: The root of every random choice.
        record_path: A folder to keep the record in. The same call resumes, and a higher `max_fits` goes on.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
    """
    tables = named_tables(datasets)
    if hybrid is None:
        hybrid = SerialHybrid() if tuning else default_hybrids()
    treatment = Treatment(tables, preprocess, recipe, oversample)
    sides = treatment.rivals(hybrid, control)
    on_trial, has_two_controls = sides["hybrid"], len(sides) > 2
    sweeps = _sweeps(on_trial.learners[0], noise_levels, noise_channel, noise_position, shot_counts)
    on_trial = replace(
        on_trial, condition=replace(on_trial.condition, sweeps=sweeps or on_trial.condition.sweeps)
    )
    sides["hybrid"] = on_trial
    n_trials = 1 if tuning else count_trials(*sides.values())
    if not isinstance(context, Mapping | None) or (context or {}).keys() & sides:
        raise InputError("context maps names other than 'hybrid' and 'control' to learners; {} shows none.")
    sides |= treatment.usual_context(on_trial, n_trials) if context is None and not has_two_controls else {}
    sides |= {name: treatment.side(given) for name, given in (context or {}).items()}
    for name, kind in _named(controls).items():
        sides.setdefault(name, treatment.named(kind, on_trial, n_trials))
    splits, passes = in_passes(splits or Folds(), tables)
    experiment = Experiment(
        tables,
        {name: side.condition for name, side in sides.items()},
        splits=splits,
        seed=seed,
        tuning=treatment.trials(sides, n_trials, tuning),
        analysis=Comparison(
            metric=metric, margin=margin, alpha=alpha, context=not has_two_controls, passes=passes
        ),
    )
    return carry_out(experiment, record_path, n_jobs, cluster, max_fits)


def run_benchmark(
    datasets: Any,
    hybrid: nn.Module | QuantumKernelClassifier | None = None,
    *,
    n_splits: int = 10,
    n_repeats: int = 1,
    n_seeds: int = 1,
    validation_folds: int = 5,
    splits: Splitter | None = None,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe | Mapping[str, Any] | None = None,
    controls: Sequence[str] | Mapping[str, Any] = ("matched",),
    tuning: Tuning | None = None,
    noise_levels: Sequence[float] | None = None,
    noise_channel: str = "depolarizing",
    noise_position: str = "all",
    shot_counts: Sequence[int] | None = None,
    alpha: float = 0.05,
    metric: MetricLike | None = None,
    margin: float | None = None,
    test: str = "corrected-t",
    seed: int = 0,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> ComparisonResult:
    """Train one hybrid and its controls by one recipe, on the folds and seeds that you give, and judge them.

    It shares the arguments of `decide` that are not listed here.

    Args:
        hybrid: Any Linen or NNX module; by default `SerialHybrid(Circuit())`. Or a `QuantumKernelClassifier`,
            whose matched control is an RBF SVM; both are then tuned, even without `tuning`.
        n_splits: Stratified outer folds. They keep a dataset's groups together.
        n_repeats: Passes over the folds, each shuffled anew.
        n_seeds: Fits per fold. A fold's score is their mean.
        validation_folds: One in this many training rows validates.
        splits: Another splitter, such as `ForwardFolds()`, in place of the three fold options.
        controls: Of "matched", "separable", "frozen" and "fourier", and the baselines, such as "xgboost".
            Or {name: one of those, a learner, or a function that makes a learner from the hybrid}.
            The first gives the main verdict.
        test: "corrected-t" or "wilcoxon": the test that says whether a lead differs from zero.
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
    sweeps = _sweeps(hybrid, noise_levels, noise_channel, noise_position, shot_counts)
    on_trial = Condition(hybrid, preprocess=preprocess, recipe=recipe, oversample=oversample, sweeps=sweeps)
    tables = named_tables(datasets)
    conditions, task = {"hybrid": on_trial}, next(iter(tables.values())).task
    conditions |= {name: _control(given, on_trial, task) for name, given in _named(controls).items()}
    experiment = Experiment(
        tables,
        conditions,
        splits=splits or folds,
        n_seeds=n_seeds,
        seed=seed,
        tuning=kernel_tuning(conditions, tables.values(), tuning),
        analysis=analysis,
    )
    return carry_out(experiment, record_path, n_jobs, cluster)


def _sweeps(
    hybrid: Any, levels: Sequence[float] | None, channel: str, position: str, shots: Sequence[int] | None
) -> list[Sweep]:
    sweeps: list[Sweep] = []
    if levels is not None:
        sweeps.append(NoiseSweep(levels, channel=channel, position=position))
    elif Noise(channel=channel, position=position) != Noise():
        raise InputError("The channel and position of noise need its levels; give noise_levels (--noise).")
    if shots is not None:
        sweeps.append(ShotSweep(shots))
    if sweeps and isinstance(hybrid, QuantumKernelClassifier):
        raise InputError(
            "A kernel cannot be scored again under --noise or --shots, as it must train with them; "
            "use QuantumKernelClassifier(noise=..., shots=...)."
        )
    return sweeps


def _named(controls: Sequence[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(controls, Mapping):
        kinds = [controls] if isinstance(controls, str) else controls
        if nameless := [kind for kind in kinds if not isinstance(kind, str)]:
            raise InputError(
                f'Give your own control a name, as in controls={{"mine": ...}}; {nameless[0]!r} has none.'
            )
        controls = {CONTROLS[kind].condition if kind in CONTROLS else kind: kind for kind in kinds}
    if "hybrid" in controls:
        raise InputError("A control cannot be called 'hybrid', which names the model on trial; rename it.")
    return controls


def _control(given: Any, on_trial: Condition, task: str) -> Condition:
    """By a name, a learner or a function of the hybrid, and treated as the hybrid is."""
    hybrid, learner = on_trial.learner, as_linen(given)
    if isinstance(given, str):
        check_choice("control", given, control_names(task))
        learner = CONTROLS[given].make(hybrid) if given in CONTROLS else get_baseline(given, task)
    elif callable(learner) and not (isinstance(learner, nn.Module) or hasattr(learner, "fit")):
        learner = learner(hybrid)
    return replace(
        on_trial, learner=learner.learner if isinstance(learner, Condition) else learner, sweeps=()
    )
