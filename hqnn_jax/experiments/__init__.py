"""Experiments, their one runner, its records, and the builders over them."""

from hqnn_jax.experiments.benchmark import run_benchmark
from hqnn_jax.experiments.comparison import Comparison
from hqnn_jax.experiments.comparison_result import BenchmarkResult
from hqnn_jax.experiments.experiment import Condition, Experiment, MatchedControl
from hqnn_jax.experiments.experiment_file import load_experiment
from hqnn_jax.experiments.record import FitKey, FitRecord, Record
from hqnn_jax.experiments.rerun import read_result, rerun_benchmark
from hqnn_jax.experiments.result import Result
from hqnn_jax.experiments.runner import run
from hqnn_jax.experiments.store import load_record
from hqnn_jax.experiments.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.tuning import Tuning

__all__ = [
    "BenchmarkResult",
    "Comparison",
    "Condition",
    "Experiment",
    "FitKey",
    "FitRecord",
    "MatchedControl",
    "NoiseSweep",
    "Record",
    "Result",
    "ShotSweep",
    "Tuning",
    "load_experiment",
    "load_record",
    "read_result",
    "rerun_benchmark",
    "run",
    "run_benchmark",
]
