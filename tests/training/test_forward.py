import flax.linen as nn
import jax
import numpy as np
import pytest

from hqnn_jax.models import MLP
from hqnn_jax.training import Rows, predict_logits
from hqnn_jax.training.forward import row_logits
from tests.training.samples import compilations, quickly, table

RNG = np.random.default_rng(0)
MODEL = MLP((), n_outputs=3, dropout=0.5)
HEAD = {"kernel": RNG.normal(size=(3, 3)).astype(np.float32), "bias": np.ones(3, np.float32)}


def test_any_number_of_rows_is_predicted_by_one_program_without_dropout():
    x, _ = table(9000)
    predict_logits(MODEL, {"params": {"head": HEAD}}, x[:1])
    with compilations() as seen:
        for count in (1, 255, 4096, 9000):
            logits = predict_logits(MODEL, {"params": {"head": HEAD}}, x[:count])
            np.testing.assert_allclose(logits, x[:count] @ HEAD["kernel"] + 1, atol=1e-5)
    assert not seen


@pytest.mark.parametrize("n_rows", [8, 512, 600])
def test_it_runs_under_jit_vmap_and_grad(n_rows):
    x, scales = table(n_rows)[0], np.array([1.0, -2.0])

    def logits(scale):
        return predict_logits(MODEL, {"params": {"head": jax.tree.map(lambda w: scale * w, HEAD)}}, x)

    expected = x @ HEAD["kernel"] + 1
    np.testing.assert_allclose(jax.jit(jax.vmap(logits))(scales), [expected, -2 * expected], atol=1e-5)
    np.testing.assert_allclose(jax.jit(lambda: logits(1.0))(), expected, atol=1e-5)
    assert jax.grad(lambda scale: logits(scale).mean())(1.0) == pytest.approx(expected.mean(), abs=1e-5)


def test_working_memory_does_not_grow_with_the_rows():
    model = MLP((512,))
    params = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, 3)))
    rows = Rows.of(*table(100_000))
    compiled = quickly(lambda params, rows: row_logits(model, params, rows)).lower(params, rows).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100_000 * 512 * 4 / 50


def test_every_row_gets_a_draw_of_its_own_and_options_reach_the_model():
    class Drawing(nn.Module):
        def __call__(self, x, noise_level=0.0):
            return noise_level * jax.random.normal(self.make_rng("shots"), x.shape[:1])

    x, keys = np.zeros((9000, 1)), jax.random.split(jax.random.key(0))
    first, again, other = (predict_logits(Drawing(), {}, x, key=keys[i], noise_level=2) for i in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert first.std() == pytest.approx(2, rel=0.05)
    assert len(np.unique([first, other])) > 17_900
