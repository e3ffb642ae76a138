"""Metrics, thresholds, calibration, intervals and tests for any model, in float64 NumPy. Never loads JAX."""

from hqnn_jax.evaluation.bootstrap import BootstrapResult, bootstrap_ci, paired_bootstrap_ci
from hqnn_jax.evaluation.calibration import (
    BaseRateScaler,
    MulticlassTemperatureScaler,
    PlattScaler,
    TemperatureScaler,
    brier_score,
    classwise_ece,
    expected_calibration_error,
    multiclass_brier_score,
    reliability_curve,
    top_label_ece,
)
from hqnn_jax.evaluation.classifiers import classification, risk_coverage, selective
from hqnn_jax.evaluation.lead import Lead, estimate_lead
from hqnn_jax.evaluation.metrics import (
    METRICS,
    average_precision,
    balanced_accuracy,
    f1_score,
    matthews_corrcoef,
    parameter_efficiency,
    pr_auc,
    roc_auc,
)
from hqnn_jax.evaluation.multiclass import (
    MULTICLASS_METRICS,
    confusion_matrix,
    macro_f1_score,
    multiclass_balanced_accuracy,
    multiclass_matthews_corrcoef,
)
from hqnn_jax.evaluation.scores import Scores
from hqnn_jax.evaluation.significance.corrected_t import (
    CorrectedTTestResult,
    EquivalenceResult,
    corrected_resampled_ttest,
    detectable_difference,
    equivalence_test,
)
from hqnn_jax.evaluation.significance.corrections import bonferroni_correction, holm_correction
from hqnn_jax.evaluation.significance.friedman import (
    ControlComparison,
    FriedmanResult,
    average_ranks,
    compare_to_control,
    friedman_from_ranks,
    friedman_test,
    nemenyi_critical_difference,
)
from hqnn_jax.evaluation.significance.pairwise import PairwiseResult, pairwise_wilcoxon
from hqnn_jax.evaluation.significance.wilcoxon import (
    WilcoxonResult,
    rank_biserial_correlation,
    wilcoxon_signed_rank,
)
from hqnn_jax.evaluation.tasks import clustering, generative, regression, scores_for
from hqnn_jax.evaluation.thresholds import ThresholdSearchResult, find_optimal_threshold

__all__ = [
    "METRICS",
    "MULTICLASS_METRICS",
    "BaseRateScaler",
    "BootstrapResult",
    "ControlComparison",
    "CorrectedTTestResult",
    "EquivalenceResult",
    "FriedmanResult",
    "Lead",
    "MulticlassTemperatureScaler",
    "PairwiseResult",
    "PlattScaler",
    "Scores",
    "TemperatureScaler",
    "ThresholdSearchResult",
    "WilcoxonResult",
    "average_precision",
    "average_ranks",
    "balanced_accuracy",
    "bonferroni_correction",
    "bootstrap_ci",
    "brier_score",
    "classification",
    "classwise_ece",
    "clustering",
    "compare_to_control",
    "confusion_matrix",
    "corrected_resampled_ttest",
    "detectable_difference",
    "equivalence_test",
    "estimate_lead",
    "expected_calibration_error",
    "f1_score",
    "find_optimal_threshold",
    "friedman_from_ranks",
    "friedman_test",
    "generative",
    "holm_correction",
    "macro_f1_score",
    "matthews_corrcoef",
    "multiclass_balanced_accuracy",
    "multiclass_brier_score",
    "multiclass_matthews_corrcoef",
    "nemenyi_critical_difference",
    "paired_bootstrap_ci",
    "pairwise_wilcoxon",
    "parameter_efficiency",
    "pr_auc",
    "rank_biserial_correlation",
    "regression",
    "reliability_curve",
    "risk_coverage",
    "roc_auc",
    "scores_for",
    "selective",
    "top_label_ece",
    "wilcoxon_signed_rank",
]
