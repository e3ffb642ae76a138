"""Experiments, their one runner, its records, and the builders over them."""

from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.comparison_result import ComparisonResult
from hqnn_jax.experiments.analysis.curve import CurveResult
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.designs.baseline_models import get_baseline, list_baselines, register_baseline
from hqnn_jax.experiments.designs.baselines import BaselineResult, baseline
from hqnn_jax.experiments.designs.comparison import decide, run_benchmark
from hqnn_jax.experiments.designs.curves import curve
from hqnn_jax.experiments.designs.fraud import FraudResult, fraud_study
from hqnn_jax.experiments.designs.reducer_result import ReducerResult
from hqnn_jax.experiments.designs.reducers import reducer_study
from hqnn_jax.experiments.designs.search import search
from hqnn_jax.experiments.designs.search_result import SearchResult
from hqnn_jax.experiments.designs.suite import suite_study
from hqnn_jax.experiments.experiment_file import load_experiment
from hqnn_jax.experiments.final_model import fit_from
from hqnn_jax.experiments.rerun import read_result, rerun_benchmark
from hqnn_jax.experiments.running.folds import PreparedFolds, prepare_folds
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, MatchedControl
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.records.loading import load_record
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.records.scores import Metric
from hqnn_jax.tables import Table
from hqnn_jax.verdicts.contrasts import Contrast, Outcome

# The result of each of the three ways to compare.
BenchmarkResult = DecisionResult = SuiteResult = ComparisonResult

__all__ = [
    "Analysis",
    "BaselineResult",
    "BenchmarkResult",
    "Comparison",
    "ComparisonResult",
    "Condition",
    "Contrast",
    "CurveResult",
    "DecisionResult",
    "Experiment",
    "FitKey",
    "FitRecord",
    "FraudResult",
    "MatchedControl",
    "Metric",
    "NoiseSweep",
    "Outcome",
    "PreparedFolds",
    "Record",
    "ReducerResult",
    "Result",
    "SearchResult",
    "ShotSweep",
    "SuiteResult",
    "Table",
    "Tuning",
    "baseline",
    "curve",
    "decide",
    "fit_from",
    "fraud_study",
    "get_baseline",
    "list_baselines",
    "load_experiment",
    "load_record",
    "prepare_folds",
    "read_result",
    "reducer_study",
    "register_baseline",
    "rerun_benchmark",
    "run",
    "run_benchmark",
    "search",
    "suite_study",
]
