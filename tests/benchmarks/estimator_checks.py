"""scikit-learn's checks on both estimators with their defaults, and what the defaults learn.

Run `python -m tests.benchmarks.estimator_checks`. It exits with status 1 on a failure.
"""

import collections
import sys
import traceback

from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hqnn_jax.estimators import HybridClassifierEstimator, HybridRegressorEstimator


def unexcused_failures(results):
    """Every failure but two. Under a tuned threshold, `predict` need not be the argmax of `predict_proba`.

    And a table with repeated rows gets other validation rows and batches than one with weights.
    """

    def is_excused(result):
        if result["check_name"].startswith("check_sample_weight_equivalence"):
            return isinstance(result["exception"], AssertionError)
        lines = [frame.line for frame in traceback.extract_tb(result["exception"].__traceback__)]
        return result["check_name"] == "check_classifiers_train" and "argmax(y_prob" in " ".join(lines)

    failed = [result for result in results if result["status"] == "failed"]
    return [(result["check_name"], result["exception"]) for result in failed if not is_excused(result)]


def main():
    failures = []
    for estimator in (
        HybridClassifierEstimator(),
        HybridClassifierEstimator(threshold=0.5),
        HybridRegressorEstimator(),
    ):
        results = check_estimator(estimator, on_fail=None, on_skip=None)
        failures += unexcused_failures(results)
        print(estimator, dict(collections.Counter(result["status"] for result in results)), flush=True)
        print("  not passed:", sorted({r["check_name"] for r in results if r["status"] != "passed"}))
    folds = KFold(5, shuffle=True, random_state=0)
    for load, hybrid, linear in [
        (datasets.load_wine, HybridClassifierEstimator(), LogisticRegression()),
        (datasets.load_diabetes, HybridRegressorEstimator(), LinearRegression()),
    ]:
        for estimator in (hybrid, make_pipeline(StandardScaler(), linear)):
            scores = cross_val_score(estimator, *load(return_X_y=True), cv=folds)
            print(load.__name__, type(estimator).__name__, f"{scores.mean():.3f} ± {scores.std(ddof=1):.3f}")
    print("unexcused failures:", failures)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
