"""Experiments, their one runner, its records, and the builders over them."""

from hqnn_jax.experiments.baselines.builder import baseline
from hqnn_jax.experiments.baselines.registry import get_baseline, list_baselines, register_baseline
from hqnn_jax.experiments.baselines.table import BaselineResult
from hqnn_jax.experiments.benchmark import run_benchmark
from hqnn_jax.experiments.comparison import Comparison
from hqnn_jax.experiments.comparison_result import BenchmarkResult
from hqnn_jax.experiments.experiment import Condition, Experiment, MatchedControl
from hqnn_jax.experiments.experiment_file import load_experiment
from hqnn_jax.experiments.record import FitKey, FitRecord, Record
from hqnn_jax.experiments.rerun import read_result, rerun_benchmark
from hqnn_jax.experiments.result import Result
from hqnn_jax.experiments.runner import run
from hqnn_jax.experiments.searching.builder import search
from hqnn_jax.experiments.searching.result import SearchResult
from hqnn_jax.experiments.store import load_record
from hqnn_jax.experiments.studies.fraud import fraud_study
from hqnn_jax.experiments.studies.fraud_result import FraudResult
from hqnn_jax.experiments.studies.reducer_result import ReducerResult
from hqnn_jax.experiments.studies.reducers import reducer_study
from hqnn_jax.experiments.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.tuning import Tuning

__all__ = [
    "BaselineResult",
    "BenchmarkResult",
    "Comparison",
    "Condition",
    "Experiment",
    "FitKey",
    "FitRecord",
    "FraudResult",
    "MatchedControl",
    "NoiseSweep",
    "Record",
    "ReducerResult",
    "Result",
    "SearchResult",
    "ShotSweep",
    "Tuning",
    "baseline",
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
]
