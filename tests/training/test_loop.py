from collections import Counter

import jax
import numpy as np
import optax
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe, Rows, fit, loop
from hqnn_jax.training.rows import as_rows, shuffled
from tests.training.samples import Linear, assert_same_trees, quickly, table

KEY = jax.random.key(3)


def trained(model, recipe, fit_rows, validation_rows, epochs=99):
    def run(recipe, *rows):
        progress = loop.advance(model, recipe, loop.start(model, recipe, KEY, rows[0]), *rows, epochs)
        return progress._replace(state=progress.state.params)

    return jax.device_get(quickly(run)(recipe, fit_rows, validation_rows))


def test_it_is_adam_with_l2_on_class_weighted_batches():
    (x, y), validation = table(70), table(30, seed=1)
    recipe = Recipe(
        lr=0.05,
        batch_size=32,
        max_epochs=3,
        loss="cross_entropy",
        monitor="loss",
        weight_decay=0.1,
        class_weight="balanced",
        averaging=None,
    )
    progress = trained(Linear(), recipe, Rows.of(x, y, length=100), Rows.of(*validation, length=40))

    weights = 70 / (2 * np.bincount(y))

    def losses(w, x, y):
        return -weights[y] * special.log_expit((2 * y - 1) * (x @ w[:3] + w[3]))

    (w, first, second), n_steps = np.zeros((3, 4)), 0
    for epoch in range(3):
        total = 0
        for rows in np.split(np.asarray(quickly(shuffled)(KEY, epoch, 70, np.arange(70))), [32, 64]):
            total, n_steps = total + losses(w, x[rows], y[rows]).sum(), n_steps + 1
            design = np.column_stack([x[rows], np.ones(len(rows))])
            gradient = (
                design.T @ (weights[y[rows]] * (special.expit(design @ w) - y[rows])) / len(rows) + 0.1 * w
            )
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            w = w - 0.05 * first / (1 - 0.9**n_steps) / (np.sqrt(second / (1 - 0.999**n_steps)) + 1e-8)
        assert progress.losses[epoch] == pytest.approx(total / 70, abs=1e-5)
        assert progress.scores[epoch] == pytest.approx(losses(w, *validation).mean(), abs=1e-5)
    np.testing.assert_allclose(progress.state["params"]["line"]["kernel"][:, 0], w[:3], atol=1e-5)


class Tally(Linear):
    """Each row has a weight of its own, and under `TALLYING` each visit lowers it by 1 / the batch's rows."""

    def setup(self):
        self.visits = self.param("visits", jax.nn.initializers.zeros, (40_000,))

    def __call__(self, x):
        return self.visits[x[:, 0].astype(int)]


TALLYING = {"max_epochs": 1, "loss": lambda z, y: z, "optimizer": optax.sgd(1.0), "weight_decay": 0}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("batch_size", "n_rows", "rows_by_batch_size"),
    [
        (1000, 17_100, {1000: 17_000, 100: 100}),
        ("auto", 130, {65: 130}),
        ("auto", 9001, {127: 55 * 127, 126: 16 * 126}),
        ("auto", 33_001, {1001: 1001, 1000: 32_000}),
    ],
)
def test_every_row_is_used_once_per_epoch_across_blocks(batch_size, n_rows, rows_by_batch_size, exact):
    rows = as_rows(Rows.of(np.arange(n_rows)[:, None], np.zeros(n_rows), length=40_000), exact=exact)
    progress = trained(Tally(), Recipe(batch_size=batch_size, averaging=None, **TALLYING), rows, rows)
    visits = -progress.state["params"]["visits"]
    assert Counter(np.round(1 / visits[:n_rows]).tolist()) == rows_by_batch_size
    assert not visits[n_rows:].any()
    assert progress.scores[0] == pytest.approx(-visits.sum() / n_rows, rel=1e-4)


def test_one_vmapped_program_gives_each_size_its_own_length_and_decay():
    pool, counts = table(1600), np.array([20, 300, 1500])

    def fit_window(recipe, count):
        return fit(Linear(), recipe, KEY, Rows(*pool, 0, count, 1500), Rows(*pool, 1500, 100, 100))

    fits = jax.device_get(quickly(jax.vmap(lambda count: fit_window(Recipe(), count)))(counts))
    assert (fits.n_epochs - fits.best_epoch - 1).tolist() == [200, 67, 17]
    never = quickly(jax.vmap(lambda count: fit_window(Recipe(patience=None), count)))(counts)
    assert never.n_epochs.tolist() == [2000, 667, 167]
    # With the mean loss, the decay 1.5 / n is a normal prior of precision 1.5. Here C is 1 / precision.
    x, y = np.column_stack([pool[0], np.ones(1600)])[:20], pool[1][:20]
    last = trained(Linear(), Recipe(patience=None), *[Rows(*pool, 0, 20, 20)] * 2, epochs=1000).state[
        "params"
    ]
    expected = LogisticRegression(C=1 / 1.5, fit_intercept=False, tol=1e-8).fit(x, y).coef_[0]
    np.testing.assert_allclose(last["line"]["kernel"][:, 0], expected[:3], atol=2e-3)


def test_results_depend_on_neither_padding_start_capacity_nor_pauses():
    model, recipe = (
        MLP((4,), dropout=0.2),
        Recipe(batch_size=16, max_epochs=6, class_weight="balanced", weight_decay=0.01, monitor="mcc"),
    )
    (x, y), (vx, vy) = table(50), table(21, seed=1)
    tight = Rows.of(x, y), Rows.of(vx, vy)

    gap, no_labels = np.full((9, 3), np.nan), np.full(9, 7)
    pool = np.vstack([gap, x, gap, vx, gap]), np.concatenate([no_labels, y, no_labels, vy, no_labels])
    rows = Rows(*pool, 9, 50, 90), Rows(*pool, 68, 21, 70)
    progress = quickly(lambda: loop.start(model, recipe, KEY, rows[0]))()
    advance = quickly(lambda progress, rows, until: loop.advance(model, recipe, progress, *rows, until))
    # `start` is compiled apart here too: in one program with the epochs, it rounds otherwise on some CPUs.
    expected = advance(quickly(lambda: loop.start(model, recipe, KEY, tight[0]))(), tight, 99)
    expected = expected._replace(state=expected.state.params)
    for until in (0, 1, 1, 4, 50):
        progress = advance(progress, rows, until)
        assert (int(progress.epoch), bool(progress.done)) == (min(until, 6), until > 6)
    assert np.isfinite(expected.losses).all()
    assert_same_trees(progress._replace(state=progress.state.params), expected)


def test_vmapped_windows_of_one_pool_equal_separate_fits():
    recipe, pool = Recipe(lr=0.3, batch_size=16, max_epochs=12, patience=2, monitor="loss"), table(200)

    def fit_window(start, count):
        rows, validation = Rows(*pool, start, count, 100), Rows(*pool, 160, 40, 40)
        progress = loop.advance(
            Linear(), recipe, loop.start(Linear(), recipe, KEY, rows), rows, validation, 99
        )
        return progress._replace(state=progress.state.n_steps)

    starts, counts = np.array([0, 40, 100]), np.array([100, 33, 5])
    together = jax.device_get(quickly(jax.vmap(fit_window))(starts, counts))
    np.testing.assert_array_equal(together.state, together.epoch * [7, 3, 1])
    assert len(set(together.epoch)) > 1
    for lane in range(3):
        alone = quickly(fit_window)(starts[lane], counts[lane])
        assert_same_trees(alone, jax.tree.map(lambda leaf, lane=lane: leaf[lane], together), atol=1e-6)
