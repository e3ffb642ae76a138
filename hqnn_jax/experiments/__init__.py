"""Experiments, their one runner, its records, and the builders over them."""

from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.comparison_result import BenchmarkResult
from hqnn_jax.experiments.analysis.contrasts import Contrast, Outcome
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.designs.baselines.analysis import BaselineResult
from hqnn_jax.experiments.designs.baselines.builder import baseline
from hqnn_jax.experiments.designs.baselines.registry import get_baseline, list_baselines, register_baseline
from hqnn_jax.experiments.designs.benchmark import run_benchmark
from hqnn_jax.experiments.designs.decide.builder import decide
from hqnn_jax.experiments.designs.decide.result import DecisionResult
from hqnn_jax.experiments.designs.fraud.builder import fraud_study
from hqnn_jax.experiments.designs.fraud.result import FraudResult
from hqnn_jax.experiments.designs.reducers.builder import reducer_study
from hqnn_jax.experiments.designs.reducers.result import ReducerResult
from hqnn_jax.experiments.designs.search.builder import search
from hqnn_jax.experiments.designs.search.result import SearchResult
from hqnn_jax.experiments.designs.suite.builder import suite_study
from hqnn_jax.experiments.designs.suite.result import SuiteResult
from hqnn_jax.experiments.rerun import read_result, rerun_benchmark
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, MatchedControl
from hqnn_jax.experiments.spec.experiment_file import load_experiment
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.records.loading import load_record
from hqnn_jax.records.metric import Metric
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.tables import Table

__all__ = [
    "Analysis",
    "BaselineResult",
    "BenchmarkResult",
    "Comparison",
    "Condition",
    "Contrast",
    "DecisionResult",
    "Experiment",
    "FitKey",
    "FitRecord",
    "FraudResult",
    "MatchedControl",
    "Metric",
    "NoiseSweep",
    "Outcome",
    "Record",
    "ReducerResult",
    "Result",
    "SearchResult",
    "ShotSweep",
    "SuiteResult",
    "Table",
    "Tuning",
    "baseline",
    "decide",
    "fraud_study",
    "get_baseline",
    "list_baselines",
    "load_experiment",
    "load_record",
    "read_result",
    "reducer_study",
    "register_baseline",
    "rerun_benchmark",
    "run",
    "run_benchmark",
    "search",
    "suite_study",
]
