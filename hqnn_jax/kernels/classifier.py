"""An SVM over any kernel, with its preprocessing and calibration; and the one over the RBF kernel."""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from hqnn_jax.data import PCAReducer, TableEncoder
from hqnn_jax.data.estimator_input import checked_data, checked_rows, estimator_dataset, taking_any_table
from hqnn_jax.data.preparation import apply_steps
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.findings import Finding, FitWarning, Report
from hqnn_jax.kernels import machines
from hqnn_jax.kernels.gram import check_positive, gaussian, nearest_psd
from hqnn_jax.kernels.machines import Linear

# A function from some points to their kernel values with fixed ones.
KernelTo = Callable[[np.ndarray], np.ndarray]

_CHUNK_ROWS = 2048
# A float64 Gram matrix of this size and the solver's copy of it take 6.4 GB.
_MOST_EXACT_ROWS = 20_000
_MOST_LANDMARKS = 5_000
# What "platt" in a record of version 0.2.0 is read as, so that its rerun gives the same probabilities.
_RECORDED_CALIBRATION = "platt-0.2.0"


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class KernelClassifier(ClassifierMixin, BaseEstimator):
    """What the quantum classifier and its control share, which is everything but the kernel."""

    bandwidth: float | None = None
    C: float = 1.0
    class_weight: str | Mapping[Any, float] | None = None
    calibration: str | None = "platt"
    scale: bool = True
    max_exact_rows: int = 4000
    n_landmarks: int = 500
    as_is: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from scratch. A row of weight 0 is left out."""
        self.check_settings()
        X, y, weights = self._checked_data(X, y, sample_weight)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y holds only one class, {y.tolist()[0]!r}; a classifier needs at least two.")
        self.class_weight_ = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, sample_weight=weights
        )
        if not (np.isfinite(self.class_weight_) & (self.class_weight_ > 0)).all():
            raise InputError(f"Every class needs a weight above 0, unlike in {self.class_weight!r}.")
        self.seed_ = int(check_random_state(self.random_state or 0).randint(2**31 - 1))
        rng = np.random.default_rng(self.seed_)
        task = "binary" if len(self.classes_) == 2 else "multiclass"
        dataset = estimator_dataset(X, y, task, as_is=self.as_is)
        x = self._fit_features(X, drop=list(dataset.set_aside))
        folds = [] if self.calibration is None else machines.calibration_folds(dataset, self.seed_)
        self.fit_findings_ = Report([*self._kernel_findings(x, rng), *self._size_findings(codes, folds)])
        self._fit_machines(self._points(x, rng), codes, weights, folds, rng)
        for finding in (*dataset.notes, *self.fit_findings_):
            if finding.severity == "warning":
                warnings.warn(f"{finding.message} {finding.remedy}", FitWarning, stacklevel=2)
            elif any(finding.value == {"column": name} for name in dataset.set_aside):
                finding.log()
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The score that `predict` goes by: one a row for two classes, and one for each of several."""
        scores = self._scores(X)
        if self.calibration is not None:
            # Calibration undoes what the class weights did to the scores, so they are applied again.
            costs = np.log(self.class_weight_)
            scores += costs if len(costs) > 2 else costs[1] - costs[0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label: the class whose probability times its class weight is largest."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    @available_if(lambda self: self.calibration is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """One column of calibrated probabilities for each of `classes_`."""
        logits = self._scores(X)
        return special.softmax(np.pad(logits, [(0, 0), (logits.shape[1] == 1, 0)]), axis=1)

    def check_settings(self) -> None:
        """Raise for a setting that no table could make right."""
        check_positive("C", self.C)
        check_positive("bandwidth", 1 if self.bandwidth is None else self.bandwidth)
        if self.calibration != _RECORDED_CALIBRATION:
            check_choice("calibration", self.calibration, ["platt", None])
        check_choice("scale", self.scale, [True, False])
        check_choice("as_is", self.as_is, [True, False])
        check_count("max_exact_rows", self.max_exact_rows, least=0, most=_MOST_EXACT_ROWS)
        check_count("n_landmarks", self.n_landmarks, least=2, most=_MOST_LANDMARKS)
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, ["balanced", None])

    def check_size(self, n_rows: int, n_columns: int) -> None:
        """Raise if a table of this size, once encoded, is too large for the kernel. Nothing is compiled."""
        self.check_settings()

    def __sklearn_tags__(self) -> Tags:
        return taking_any_table(super().__sklearn_tags__())

    def _most_columns(self) -> int | None:
        """A wider table is reduced to so many principal components."""
        raise NotImplementedError

    def _kernel_to(self, anchors: np.ndarray, rng: np.random.Generator) -> KernelTo:
        raise NotImplementedError

    def _padded_width(self, n_components: int) -> int:
        """The columns that the kernel gets for a reduced table, whose rank may be low."""
        return n_components

    def _points(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What the kernel compares, and what a fitted model keeps of its anchors."""
        return x

    def _kernel_findings(self, x: np.ndarray, rng: np.random.Generator) -> Iterator[Finding]:
        return iter(())

    @property
    def has_bandwidth(self) -> bool:
        """Whether the scale of the rows matters."""
        return True

    @property
    def _is_sampled(self) -> bool:
        """Whether each entry of a Gram matrix has an error of its own."""
        return False

    def _checked_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        X, y = checked_data(self, X, y)
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        rows = np.flatnonzero(weights)
        return X if weights.all() else _safe_indexing(X, rows), y[rows], weights[rows]

    def _fit_features(self, X: Any, drop: Collection[str] = ()) -> np.ndarray:
        """Learn the encoding, the reduction and the factor that the kernel's rows are multiplied by."""
        steps: list[Any] = [TableEncoder(scale=self.scale, drop=drop).fit(X)]
        x, most, spread = _encoded(steps, X), self._most_columns(), 1.0
        self.n_columns_ = x.shape[1]
        if most is not None and x.shape[1] > most:
            # The one-hot columns of a text column add up to 1, so a table has fewer components than columns.
            steps.append(PCAReducer(most).fit_within_rank(x))
            x = _encoded(steps[1:], x)
            # The components hold the variance of many columns. A bandwidth is meant for a variance of 1.
            spread = float(x.std()) if self.scale else 1.0
            self.n_columns_ = self._padded_width(x.shape[1])
        self.preprocess_ = tuple(steps)
        self.bandwidth_ = self.bandwidth or (x.shape[1] ** -0.5 if self.has_bandwidth else 1.0)
        self.factor_ = self.bandwidth_ / spread
        return self._kernel_rows(x)

    def _kernel_rows(self, x: np.ndarray) -> np.ndarray:
        return np.pad(x * self.factor_, [(0, 0), (0, self.n_columns_ - x.shape[1])])

    def _size_findings(self, codes: np.ndarray, folds: list[np.ndarray]) -> Iterator[Finding]:
        if len(codes) > self.max_exact_rows:
            count = min(self.n_landmarks, len(codes))
            yield Finding(
                "NYSTROEM",
                "info",
                f"With more than {self.max_exact_rows:,} fit rows, the kernel is approximated by Nyström "
                f"features of {count:,} landmark rows.",
                "Raise n_landmarks for a closer approximation, or max_exact_rows for none.",
                count,
            )
        if self.calibration is not None and not folds:
            message = (
                "A class has one row or one group, so the probabilities are calibrated on the fit rows and "
                "too sure."
            )
            yield Finding("CALIBRATED_ON_FIT_ROWS", "warning", message, "Add rows of that class.")

    def _fit_machines(
        self,
        points: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        folds: list[np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        solve: machines.Solver
        if len(points) <= self.max_exact_rows:
            anchors, solve, to_anchors = points, machines.solve_exact, None
            matrix = self._kernel_to(anchors, rng)(anchors).astype(np.float64)
            matrix = nearest_psd(matrix) if self._is_sampled else matrix
        else:
            anchors = points[machines.landmark_rows(codes, self.n_landmarks, rng)]
            solve = machines.solve_linear
            kernel = self._kernel_to(anchors, rng)
            to_anchors = machines.whitening(kernel(anchors))
            matrix = _in_chunks(kernel, points, Linear(to_anchors, np.zeros(())), np.float32)
        costs = self.C * weights * self.class_weight_[codes]
        fitted = machines.one_against_rest(solve, matrix, codes, costs)
        if self.calibration is not None:
            held_out = [machines.held_out_scores(solve, matrix, codes, costs, fitted, rows) for rows in folds]
            rows = np.concatenate(folds or [np.arange(len(codes))])
            scores = np.concatenate(held_out or [fitted(matrix)])
            calibrate = (
                machines.regressed if self.calibration == _RECORDED_CALIBRATION else machines.calibrated
            )
            fitted = calibrate(fitted, scores, codes[rows], weights[rows])
        coefficients = fitted.coefficients if to_anchors is None else to_anchors @ fitted.coefficients
        # The first row stays in any case, as a model that learned nothing must still be able to predict.
        used = np.union1d([0], np.flatnonzero(coefficients.any(axis=1)))
        self.anchors_, self.dual_coef_, self.intercept_ = anchors[used], coefficients[used], fitted.intercept

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "anchors_")
        X = checked_rows(self, X, reset=False)
        x = self._kernel_rows(_encoded(self.preprocess_, X))
        self.preprocess_[0].report_unseen(X)
        return self._kernel_scores(x)

    def _kernel_scores(self, x: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([self.seed_, 1])
        kernel, linear = self._kernel_to(self.anchors_, rng), Linear(self.dual_coef_, self.intercept_)
        scores = _in_chunks(kernel, self._points(x, rng), linear, np.float64)
        if not np.isfinite(scores).all():
            row = np.argwhere(~np.isfinite(scores))[0, 0]
            raise InputError(f"The kernel of row {row} is not finite; look for a huge value in that row.")
        return scores


def _encoded(steps: Sequence[Any], X: Any) -> np.ndarray:
    # The steps were fitted on arrays, whatever output the user has chosen for scikit-learn's transformers.
    with config_context(transform_output="default"):
        return apply_steps(steps, X)


def _in_chunks(kernel: KernelTo, points: np.ndarray, linear: Linear, dtype: Any) -> np.ndarray:
    """`linear(kernel(points))`, without holding all the kernel values."""
    result = np.empty((len(points), linear.coefficients.shape[1]), dtype)
    for start in range(0, len(points), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        result[rows] = linear(kernel(points[rows]).astype(np.float64))
    return result


@dataclasses.dataclass(eq=False, repr=False)
class RBFKernelClassifier(KernelClassifier):
    """The control of a `QuantumKernelClassifier`: the same steps with exp(−bandwidth² ‖x − x′‖² / 4).

    That is the kernel that one rotation for each column tends to at a small bandwidth, so one grid suits
    both. A table of more than `n_components` columns is reduced to so many principal components.
    """

    n_components: int | None = None

    def _most_columns(self) -> int | None:
        return self.n_components

    def _kernel_to(self, anchors: np.ndarray, rng: np.random.Generator) -> KernelTo:
        return lambda points: gaussian(points, anchors, 1 / 4)
