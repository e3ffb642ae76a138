import jax
import numpy as np
import pytest
from scipy import stats

from hqnn_jax.training.rows import shuffled

KEY = jax.random.key(0)
permute = jax.jit(shuffled)
over_epochs = jax.jit(jax.vmap(shuffled, (None, 0, None, None)))


def test_every_count_gets_a_permutation_and_padding_stays_on_real_rows():
    for count in [*range(1, 300), 1023, 1024, 1025, 4096]:
        order = np.asarray(permute(KEY, count, count, np.arange(4096)))
        assert sorted(order[:count]) == list(range(count))
        assert order.min() >= 0 and order.max() < count


def test_the_largest_counts_stay_in_range_and_distinct():
    count = 2**31 - 1
    order = np.asarray(permute(KEY, 0, count, count - 1 - np.arange(4096)))
    assert len(set(order)) == 4096 and order.min() >= 0
    assert stats.kstest(order / count, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("count", [2, 3, 5, 10, 17, 32])
def test_small_counts_are_mixed_evenly(count):
    orders = np.asarray(over_epochs(KEY, np.arange(20_000), count, np.arange(32)))[:, :count]
    for first, second in [(0, 1), (0, count - 1), (count - 2, count - 1)]:
        pairs = np.bincount(orders[:, first] * count + orders[:, second], minlength=count**2)
        distinct = pairs[~np.eye(count, dtype=bool).ravel()]
        assert stats.chisquare(distinct).pvalue > 1e-4


def test_batches_of_a_large_sorted_table_are_random_samples():
    # SMOTE appends its rows, so the last half of a table is nearly one class.
    count, positions = 364_000, np.arange(364_032)
    first, second, other = (
        np.asarray(permute(key, epoch, count, positions))[:count]
        for key, epoch in [(KEY, 0), (KEY, 1), (jax.random.key(1), 0)]
    )
    np.testing.assert_array_equal(np.sort(first), np.arange(count))
    for is_positive in (first >= count // 2, first % 2 == 0):
        positives = is_positive[: 1421 * 256].reshape(-1, 256).sum(axis=1)
        assert positives.var() == pytest.approx(256 / 4, rel=0.15)
    for a, b in [(first, second), (first, other), (first[1:], first[:-1]), (first, np.arange(count))]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 4 / np.sqrt(count)
