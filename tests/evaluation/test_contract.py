"""What every function of the package promises: the input it takes, the input it refuses, and an example."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

Y, FLAGS = [0, 1, 1, 0, 1, 0], [0, 1, 0, 0, 1, 1]
P, LOGITS = [0.125, 0.75, 0.375, 0.25, 0.875, 0.5], [-2.0, 1.0, -0.5, -1.0, 2.0, 0.25]
TABLE = [[1 - p, p] for p in P]
ON_FLAGS = [ev.matthews_corrcoef, ev.f1_score, ev.balanced_accuracy, partial(ev.bootstrap_ci, rng=0)]
ON_PROBABILITIES = [
    ev.find_optimal_threshold,
    ev.brier_score,
    ev.expected_calibration_error,
    ev.reliability_curve,
]
ON_TABLES = [ev.multiclass_brier_score, ev.top_label_ece, ev.classwise_ece]
ON_LABELS = [*ev.MULTICLASS_METRICS.values(), ev.confusion_matrix, ev.classification]
BINARY_CALLS = [
    *[(function, Y, FLAGS) for function in ON_FLAGS],
    *[(function, Y, P) for function in [*ON_PROBABILITIES, ev.pr_auc, ev.roc_auc]],
    (partial(ev.paired_bootstrap_ci, metric=ev.pr_auc, n_resamples=20, rng=0), Y, P, LOGITS),
]
CALLS = [
    *BINARY_CALLS,
    *[(function, Y, TABLE) for function in ON_TABLES],
    *[(function, Y, FLAGS) for function in ON_LABELS],
    (ev.classification, Y, FLAGS, P),
    (ev.selective, Y, FLAGS),
    (ev.risk_coverage, Y, FLAGS, P),
    (ev.regression, P, LOGITS),
    (ev.clustering, TABLE, FLAGS, Y),
    (ev.generative, P, P[::-1]),
    (ev.TemperatureScaler.fit, LOGITS, Y),
    (ev.PlattScaler.fit, LOGITS, Y),
    (ev.MulticlassTemperatureScaler.fit, TABLE, Y),
    (ev.TemperatureScaler(2), LOGITS),
    (ev.PlattScaler(2, 1), LOGITS),
    (ev.MulticlassTemperatureScaler(2), TABLE),
    (ev.wilcoxon_signed_rank, P, LOGITS),
    (ev.rank_biserial_correlation, P, LOGITS),
    (partial(ev.corrected_resampled_ttest, test_train_ratio=0.2), P, LOGITS),
    (partial(ev.equivalence_test, test_train_ratio=0.2, margin=1), P, LOGITS),
    (ev.holm_correction, P),
    (ev.bonferroni_correction, P),
    (ev.average_ranks, TABLE),
    (ev.friedman_test, TABLE),
    (partial(ev.friedman_from_ranks, n_datasets=4), [1.25, 1.75]),
    (partial(ev.compare_to_control, control=0), TABLE),
    (partial(ev.pairwise_wilcoxon, gate=False), TABLE),
]


def name_of(call):
    function = getattr(call[0], "func", call[0])
    return getattr(function, "__qualname__", type(function).__name__)


def as_pandas(values):
    return (pd.Series if np.ndim(values) == 1 else pd.DataFrame)(values)


class DeviceArray:
    """Like a JAX array: single precision, and read-only through `__array__`."""

    def __init__(self, values):
        self.values = np.array(values, dtype=np.int32 if values in (Y, FLAGS) else np.float32)
        self.values.flags.writeable = False

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_lists_arrays_and_pandas_columns_give_one_result(call):
    function, *arguments = call
    expected = repr(function(*arguments))
    for convert in (np.array, DeviceArray, as_pandas, lambda values: as_pandas(values).convert_dtypes()):
        assert repr(function(*map(convert, arguments))) == expected


@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_empty_missing_short_and_misshapen_arguments_are_refused_with_cause_and_remedy(call):
    function, *arguments = call
    for position, good in enumerate(arguments):
        with_nan, with_none = np.array(good, dtype=float), np.array(good, dtype=object)
        with_nan[1], with_none[1] = math.nan, None
        faults = [([], "empty"), (np.ones((6, 2, 2)), "shape"), (1, "shape")]
        if (function, position) != (ev.selective, 1):
            faults += [(with_nan, "NaN"), (with_nan * math.nan, "NaN"), (with_none, "NaN")]
            faults += [(as_pandas(with_nan).astype("Float64"), "NaN")]
        if len(arguments) > 1:
            faults += [(good[:-1], "lengths differ.* has 5")]
        for bad, cause in faults:
            with pytest.raises(InputError, match=f"({cause}).*; "):
                function(*arguments[:position], bad, *arguments[position + 1 :])


@pytest.mark.parametrize("call", BINARY_CALLS, ids=name_of)
@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("no", "yes"), ("0", "1"), (0.1, 0.9)])
def test_binary_functions_refuse_other_labels(call, labels):
    function, y, *rest = call
    with pytest.raises(InputError, match="only the labels 0 and 1"):
        function([labels[label] for label in y], *rest)


@pytest.mark.parametrize(
    "call, cause",
    [
        *[(partial(function, Y, P), "hard labels first") for function in ON_FLAGS],
        *[(partial(function, Y, LOGITS), "apply a sigmoid") for function in ON_PROBABILITIES],
        *[(partial(function, Y, [[0.5, 0.4]] * 6), "sum to 1") for function in ON_TABLES],
        *[(partial(function, [1, 2] * 3, TABLE), "number the classes 0 to 1") for function in ON_TABLES],
        *[(partial(function, Y, P), "not a class label") for function in ON_LABELS],
        *[(partial(function, Y, list("010011")), "never match") for function in ON_LABELS],
        (lambda: ev.classification(["a", math.nan], ["a", "a"]), "missing"),
        (lambda: ev.classification(["a", 1], ["a", "1"]), "all text or all whole numbers"),
        (lambda: ev.classification([0, 1, 2], [0, 1, 2], P[:3]), "describes 2 classes.* name 3"),
        (lambda: ev.confusion_matrix(Y, FLAGS, [0]), "label 1 occurs"),
        (lambda: ev.confusion_matrix(Y, FLAGS, [0, 1, 1]), "twice"),
        (lambda: ev.confusion_matrix(range(6000), range(6000)), "6000 distinct.*at most 5000"),
        (lambda: ev.selective(Y, FLAGS, abstain=0), "also a class"),
        (lambda: ev.risk_coverage(Y, FLAGS, P, n_points=0), "n_points"),
        (lambda: ev.regression([1, math.inf], [1, 2]), "infinite"),
        (lambda: ev.regression([1, 2j], [1, 2]), "real numbers"),
        (lambda: ev.regression(np.ma.masked_equal([1, -9], -9), [1, 2]), "masked"),
        (lambda: ev.generative([1, -1, 2], [1, 1, 1]), "negative"),
        (lambda: ev.generative([0, 0], [1, 1]), "sums to zero"),
        (lambda: ev.generative({"01": 1}, {"001": 1}), "2 bits and some 3"),
        (lambda: ev.generative({"01": 1}, {1: 1}), "never match"),
        (lambda: ev.generative({"01": 1}, [1] * 8), "no place"),
        (lambda: ev.scores_for("regresion", P, P), "did you mean 'regression'"),
        (lambda: ev.find_optimal_threshold(Y, P, "MCC"), "did you mean 'mcc'"),
        (lambda: ev.find_optimal_threshold(Y, P, lambda *_: math.nan), "finite number"),
        (lambda: ev.expected_calibration_error(Y, P, 0), "n_bins"),
        (lambda: ev.expected_calibration_error(Y, P, 10**12), "limit"),
        (lambda: ev.expected_calibration_error(Y, P, 10, "quantiles"), "did you mean 'quantile'"),
        (lambda: ev.TemperatureScaler(0), "above 0"),
        (lambda: ev.parameter_efficiency(100, math.nan), "score"),
        (lambda: ev.bootstrap_ci(Y, FLAGS, "f-1"), "did you mean 'f1'"),
        (lambda: ev.bootstrap_ci(Y, P, "pr_auc"), "pass the function"),
        (lambda: ev.bootstrap_ci(Y, P, lambda *_: math.nan), "finite number"),
        (lambda: ev.bootstrap_ci([0] * 6, FLAGS), "one class"),
        (lambda: ev.bootstrap_ci(Y, FLAGS, confidence=95), "such as 0.95"),
        (lambda: ev.bootstrap_ci(Y, FLAGS, method="BCa"), "did you mean 'bca'"),
        (lambda: ev.bootstrap_ci(Y, FLAGS, n_resamples=10**12), "limit"),
        (lambda: ev.bootstrap_ci(Y, FLAGS, rng=0.5), "rng"),
        (lambda: ev.wilcoxon_signed_rank(P, LOGITS, "two_sided"), "did you mean 'two-sided'"),
        (lambda: ev.corrected_resampled_ttest(P, LOGITS, test_train_ratio=0), "test_train_ratio"),
        (lambda: ev.equivalence_test(P, LOGITS, test_train_ratio=0.2, margin=-1), "margin"),
        (lambda: ev.equivalence_test(P, LOGITS, test_train_ratio=0.2, margin=1, alpha=0.95), "alpha"),
        (lambda: ev.detectable_difference(math.nan, 9), "standard_error"),
        (lambda: ev.detectable_difference(0.1, 9, power=80), "power"),
        (lambda: ev.holm_correction([0.1, 1.2]), r"\[0, 1\]"),
        (lambda: ev.nemenyi_critical_difference(1, 10), "n_models"),
        (lambda: ev.friedman_test([[1, 2, 3]]), "number of datasets"),
        (lambda: ev.friedman_test([[1], [2]]), "one column"),
        (lambda: ev.friedman_test([[1, 2], [1]]), "differ in length"),
        (lambda: ev.friedman_test({"a": [1, 2], "b": [1]}), "'b' has 1"),
        (lambda: ev.compare_to_control(TABLE, 2), "Unknown model 2"),
        (lambda: ev.pairwise_wilcoxon({"vqc": P, "mlp": P}, pairs=[("vqc", "MLP")]), "did you mean 'mlp'"),
        (lambda: ev.pairwise_wilcoxon(TABLE, pairs=(0, 1)), "list of pairs"),
        (lambda: ev.pairwise_wilcoxon(TABLE, pairs=[(0, 1), (1, 0)]), "each comparison once"),
        (lambda: ev.pairwise_wilcoxon(TABLE, correction="bonferoni"), "did you mean 'bonferroni'"),
    ],
)
def test_other_mistakes_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_single_column_counts_as_a_vector_and_does_not_broadcast():
    assert ev.regression(P, np.array(LOGITS)[:, None]) == ev.regression(P, LOGITS)
    assert ev.wilcoxon_signed_rank(P, np.array(LOGITS)[:, None]) == ev.wilcoxon_signed_rank(P, LOGITS)


def test_every_public_function_and_class_has_an_example():
    exported = {name: getattr(ev, name) for name in ev.__all__}
    assert [name for name, value in exported.items() if callable(value) and ">>>" not in value.__doc__] == []


def test_importing_loads_no_heavy_package():
    heavy = {"jax", "pennylane", "flax", "sklearn", "pandas", "scipy.stats", "scipy.optimize"}
    code = f"import sys; from hqnn_jax.evaluation import *; print(sorted(set(sys.modules) & {heavy}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
