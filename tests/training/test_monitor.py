import functools

import jax
import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from hqnn_jax.evaluation import find_optimal_threshold
from hqnn_jax.training import Recipe, Rows, best_threshold
from hqnn_jax.training.monitor import logit_threshold, validation_score
from tests.training.samples import quickly

GRID = np.arange(5, 95) / 100


@quickly
def search(recipe, logits, rows):
    return validation_score(recipe, logits, rows, None), logit_threshold(recipe, logits, rows)


def searched(recipe, z, y, length):
    logits = np.concatenate([z, np.full(length - len(z), np.nan, z.dtype)])
    return map(float, search(recipe, logits, Rows.of(np.zeros((len(y), 1)), y, length=length)))


def cases(dtype):
    """Ties, saturation, neighbouring floats, useless and reversed scores, and one class only."""
    rng = np.random.default_rng(0)
    for _ in range(25):
        y = (rng.random(rng.integers(1, 64)) < rng.choice([0, 0.1, 0.5, 0.9, 1])).astype(int)
        z = rng.normal(size=len(y)) + rng.choice([-2, 0, 1, 3]) * y
        for logits in (z, z.round(), 0 * z, z + 22, 40 * z.round(), z - 100, -800 * abs(z.round())):
            yield logits.astype(dtype), y
    yield np.array([1, np.nextafter(np.float32(1), np.float32(2))], dtype), np.array([0, 1])


@pytest.mark.parametrize(
    ("metric", "dtype"),
    [("mcc", np.float32), ("f1", np.float32), ("balanced_accuracy", np.float32), ("mcc", np.float64)],
)
def test_the_search_inside_jit_picks_the_labelling_of_find_optimal_threshold(metric, dtype):
    with jax.enable_x64(dtype == np.float64):
        for z, y in cases(dtype):
            p = special.expit(z.astype(np.float64))
            expected = find_optimal_threshold(y, p, metric)
            score, threshold = searched(Recipe(monitor=metric, smooth_threshold=False), z, y, 64)
            assert score == pytest.approx(expected.score, abs=1e-6)
            np.testing.assert_array_equal(z >= threshold, p >= expected.threshold)
            assert special.expit(threshold) == pytest.approx(expected.threshold, abs=1e-5)
            assert best_threshold(Recipe(monitor=metric, smooth_threshold=False), y, z) == expected.threshold


@pytest.mark.parametrize("share", [0.002, 0.5])
def test_large_counts_neither_overflow_nor_cancel(share):
    rng = np.random.default_rng(1)
    y = (rng.random(300_000) < share).astype(int)
    z = (rng.normal(size=len(y)) + 0.5 * y).astype(np.float32)
    score, _ = searched(Recipe(monitor="mcc", smooth_threshold=False), z, y, 300_000)
    assert score == pytest.approx(find_optimal_threshold(y, special.expit(z.astype(float))).score, abs=2e-7)


def test_the_grid_takes_its_first_maximum():
    recipe, rng = Recipe(threshold_grid=GRID, monitor="mcc"), np.random.default_rng(2)
    y = np.arange(60) % 3 // 2
    on_the_grid = special.logit(GRID[rng.integers(0, 45, 60) + 40 * y])
    for z in (rng.normal(size=60) + 2 * y, 10.0 * y - 5, 25.0 + y, on_the_grid):
        z = z.astype(np.float32)
        p = special.expit(z.astype(float))
        scores = np.array([np.corrcoef(y, p >= t)[0, 1] if np.ptp(1 * (p >= t)) else 0 for t in GRID])
        first = GRID[np.argmax(scores.round(12))]
        score, threshold = searched(recipe, z, y, 64)
        assert score == pytest.approx(scores.max(), abs=1e-6)
        assert special.expit(threshold) == pytest.approx(first, abs=1e-6)
        assert best_threshold(recipe, y, z) == first


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("mcc", metrics.matthews_corrcoef),
        ("f1", functools.partial(metrics.f1_score, average="macro")),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
    ],
)
def test_multiclass_scores_equal_scikit_learn(metric, reference):
    rng = np.random.default_rng(3)
    y = rng.integers(0, 3, 50)
    z = rng.normal(size=(64, 4)) - [0, 0, 0, 99]
    z[np.arange(50), y] += 1
    score = quickly(validation_score)(Recipe(monitor=metric), z, Rows.of(z[:50], y, length=64), None)
    assert float(score) == pytest.approx(reference(y, z[:50].argmax(axis=1)), abs=1e-6)
