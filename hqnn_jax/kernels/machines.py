"""Support-vector machines on a Gram matrix or on Nyström features. Both end as a linear map of a matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from hqnn_jax.data import Dataset
from hqnn_jax.data.splits import fold_of_rows
from hqnn_jax.evaluation import BaseRateScaler

CALIBRATION_FOLDS = 3
_CHUNK_ROWS = 8192
_MOST_NEWTON_STEPS = 200
# Float32 overlaps carry no information in directions that are weaker than this.
_LEAST_EIGENVALUE = 1e-6


class Linear(NamedTuple):
    """The scores `matrix @ coefficients + intercept`."""

    coefficients: np.ndarray
    intercept: np.ndarray

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        # Casting the other way would copy a large float32 matrix.
        return matrix @ self.coefficients.astype(matrix.dtype) + self.intercept


# (matrix, signs of ±1, the cost of each row's error, a guess or None). A row of cost 0 takes no part.
Solver = Callable[[np.ndarray, np.ndarray, np.ndarray, Linear | None], Linear]


def solve_exact(gram: np.ndarray, signs: np.ndarray, costs: np.ndarray, guess: Linear | None) -> Linear:
    """The usual SVM, with the hinge loss."""
    rows = np.flatnonzero(costs)
    svm = SVC(kernel="precomputed").fit(gram[np.ix_(rows, rows)], signs[rows], costs[rows])
    coefficients = np.zeros(len(gram))
    coefficients[rows[svm.support_]] = svm.dual_coef_[0]
    return Linear(coefficients, svm.intercept_[0])


def solve_linear(features: np.ndarray, signs: np.ndarray, costs: np.ndarray, guess: Linear | None) -> Linear:
    """A linear SVM with the squared hinge loss, by Newton's method on the rows inside the margin.

    `LinearSVC` has the same loss, but it would copy the features at four times their size.
    """
    point = np.zeros(features.shape[1] + 1) if guess is None else np.append(*guess)
    penalty = np.append(np.ones(features.shape[1]), 1e-9)

    def margins(point: np.ndarray) -> np.ndarray:
        return signs * Linear(point[:-1], point[-1])(features)

    def loss(
        length: float, point: np.ndarray, step: np.ndarray, gaps: np.ndarray, gains: np.ndarray
    ) -> float:
        return penalty @ (point + length * step) ** 2 / 2 + costs @ (gaps - length * gains).clip(min=0) ** 2

    for _ in range(_MOST_NEWTON_STEPS):
        gaps = 1 - margins(point)
        curvature, pull = _normal_equations(features, signs, 2 * costs * (gaps > 0))
        step = np.linalg.solve(curvature + np.diag(penalty), pull) - point
        line = (point, step, gaps, margins(step))
        best = optimize.minimize_scalar(loss, bounds=(0, 2), args=line)
        point = point + best.x * step
        if best.fun >= (1 - 1e-6) * loss(0, *line):
            break
    return Linear(point[:-1], point[-1])


def _normal_equations(
    features: np.ndarray, signs: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those of a weighted least-squares fit with an intercept, summed in float64."""
    moments, used = np.zeros((features.shape[1] + 2,) * 2), np.flatnonzero(weights)
    for rows in np.array_split(used, len(used) // _CHUNK_ROWS + 1):
        block = np.column_stack([features[rows], np.ones(len(rows)), signs[rows]])
        block *= np.sqrt(weights[rows, None])
        moments += block.T @ block
    return moments[:-1, :-1], moments[:-1, -1]


def one_against_rest(
    solve: Solver, matrix: np.ndarray, codes: np.ndarray, costs: np.ndarray, guess: Linear | None = None
) -> Linear:
    """One column of scores for each class, or a single one for the second of two."""
    labels = range(codes.max() + 1) if codes.max() > 1 else [1]
    machines = [
        solve(
            *(matrix, np.where(codes == label, 1.0, -1.0), costs),
            guess and Linear(guess.coefficients[:, column], guess.intercept[column]),
        )
        for column, label in enumerate(labels)
    ]
    return Linear(*(np.stack(part, axis=-1) for part in zip(*machines, strict=True)))


def calibration_folds(dataset: Dataset, seed: int) -> list[np.ndarray]:
    """The rows that each inner fold holds out. There are none unless each class can be held out."""
    codes, n_classes = dataset.y, len(dataset.classes)
    n_units = len(codes) if dataset.units is None else len(np.unique(dataset.units))
    n_folds = min(CALIBRATION_FOLDS, np.bincount(codes).min(), n_units)
    if n_folds < 2:
        return []
    fold_of = fold_of_rows(dataset, n_folds, seed)
    # A machine needs rows of every class, and one group may hold all those of a class.
    usable = [fold for fold in np.unique(fold_of) if len(np.unique(codes[fold_of != fold])) == n_classes]
    if len(np.unique(codes[np.isin(fold_of, usable)])) < n_classes:
        return []
    return [np.flatnonzero(fold_of == fold) for fold in usable]


def held_out_scores(
    solve: Solver, matrix: np.ndarray, codes: np.ndarray, costs: np.ndarray, whole: Linear, rows: np.ndarray
) -> np.ndarray:
    """The scores of `rows` from machines that did not train on them."""
    others = costs.copy()
    others[rows] = 0
    # The loss has one minimum, so starting from the fit on all rows saves steps and leaks nothing.
    return one_against_rest(solve, matrix, codes, others, whole)(matrix)[rows]


def calibrated(machines: Linear, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Linear:
    """`machines` followed by a rising line, so that they give logits and keep their ranking."""
    # An SVM's scores have any scale. In this unit the slope is near 1, and none counts as a huge logit.
    unit = max(float(scores.std()), float(np.ptp(scores)) / 10) or 1.0
    centre, binary = scores.mean(), scores.shape[1] == 1
    scaler = BaseRateScaler.fit((scores[:, 0] - centre) / unit if binary else scores / unit, codes, weights)
    slope = scaler.slope / unit
    offsets = np.diff(scaler.offsets) - slope * centre if binary else np.array(scaler.offsets)
    return Linear(slope * machines.coefficients, slope * machines.intercept + offsets)


def regressed(machines: Linear, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Linear:
    """`machines` followed by a logistic regression, whose slope may be negative. For reruns only."""
    fit = LogisticRegression(C=10, solver="newton-cholesky", tol=1e-8).fit(scores, codes, weights)
    return Linear(machines.coefficients @ fit.coef_.T, machines.intercept @ fit.coef_.T + fit.intercept_)


def landmark_rows(codes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random rows, as evenly over the classes as their sizes allow, so that a rare class is covered."""
    order = rng.permutation(len(codes))
    place_in_class = np.empty(len(codes), int)
    for label, size in enumerate(np.bincount(codes)):
        place_in_class[codes[order] == label] = np.arange(size)
    return order[np.argsort(place_in_class, kind="stable")[:count]]


def whitening(gram: np.ndarray) -> np.ndarray:
    """K^(−1/2) of the landmarks, which turns a row's kernel values into its Nyström features."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    # Shots give negative eigenvalues, and positive ones of that size are noise as well.
    kept = values >= min(max(_LEAST_EIGENVALUE * values[-1], -values[0]), values[-1])
    return vectors[:, kept] / np.sqrt(values[kept])
