import json
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.data import AngleScaler, ForestImportanceReducer, ForestProximityReducer, TableEncoder
from hqnn_jax.errors import InputError
from hqnn_jax.models import MLP, SerialHybrid
from hqnn_jax.storage import read_archive, write_archive
from hqnn_jax.training import Recipe, TrainedModel, load_model, save_model, train_model
from tests.training.samples import Linear, assert_same_trees, table

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEY, RECIPE = jax.random.key(0), Recipe(lr=0.05, batch_size=32, max_epochs=20, patience=4)


def line(dtype=np.float32, **fields):
    head = {"kernel": np.array([[1 / 3], [2], [3]], dtype), "bias": np.zeros(1, dtype)}
    return TrainedModel(model=MLP(()), params={"params": {"head": head}}, n_features=3, **fields)


def test_the_saved_model_of_format_version_1_still_predicts_the_same():
    trained = load_model(FIXTURES / "model-v1.npz")
    expected = json.loads((FIXTURES / "model-v1-predictions.json").read_text())
    rows = pd.DataFrame(expected["rows"])
    np.testing.assert_allclose(trained.predict_proba(rows), expected["probabilities"], atol=1e-5)
    assert trained.predict(rows).tolist() == expected["labels"]
    assert trained.recipe.batch_size == 32 and trained.history.n_epochs > 1


def test_everything_survives_and_ones_own_class_is_passed_again(tmp_path):
    x, y = table(200, n_features=6)
    frame = pd.DataFrame(x, columns=list("abcdef")).assign(kind=np.where(x[:, 0] > 0, "up", "down"))
    steps = make_pipeline(
        TableEncoder(),
        RobustScaler(),
        ForestImportanceReducer(4, n_trees=3, random_state=0),
        PCA(3),
        AngleScaler(),
    )
    trained = train_model(
        Linear(), RECIPE, KEY, (frame, y), (frame, y), preprocess=steps, calibration="platt"
    )
    save_model(trained, tmp_path / "model")
    with pytest.raises(InputError, match=r"custom=\[Linear\]"):
        load_model(tmp_path / "model")
    loaded = load_model(tmp_path / "model", custom=[Linear])
    np.testing.assert_array_equal(loaded.predict_proba(frame.iloc[:, ::-1]), trained.predict_proba(frame))
    for name in ("model", "threshold", "calibrator", "recipe", "classes", "chunk_size"):
        assert getattr(loaded, name) == getattr(trained, name)
    assert_same_trees(vars(loaded.history), vars(trained.history))


def test_circuit_settings_survive_and_an_own_optimiser_is_not_needed(tmp_path):
    model = SerialHybrid(Circuit(2, 1), backend=Backend(shots=10, noise=Noise(0.1)), frozen=True)
    shapes = jax.eval_shape(model.init, KEY, np.zeros((1, 3)))
    params = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), shapes)
    trained = TrainedModel(model=model, params=params, n_features=3, recipe=Recipe(optimizer=optax.sgd))
    save_model(trained, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.model == model and loaded.recipe is None
    assert jax.tree.structure(loaded.params) == jax.tree.structure(params)


def test_a_float64_model_predicts_in_float64_in_any_process(tmp_path):
    save_model(line(np.float64), tmp_path / "model")
    assert load_model(tmp_path / "model").logits([[1.0, 0, 0]])[0] == 1 / 3


def test_what_cannot_be_saved_is_refused_and_leaves_no_file(tmp_path):
    forest = ForestProximityReducer(3, n_trees=2).fit(*table(50))
    for trained, message in [
        (line(preprocess=(forest,)), "cannot be saved without pickle"),
        (line(classes=(b"a", b"b")), "numbers or text"),
        (MLP(), "the result of train_model"),
    ]:
        with pytest.raises(InputError, match=message):
            save_model(trained, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "format version 3.*upgrade"),
        ({"format": "something else"}, "not a saved model"),
        ({"params": 3}, "damaged"),
        ({"n_features": 4}, "do not fit its MLP"),
        ({"model": {"class": "Popen", "arguments": {}}}, "never imported"),
    ],
)
def test_a_changed_header_gets_a_clear_message(tmp_path, changes, message):
    save_model(line(), tmp_path / "model")
    header, arrays = read_archive(tmp_path / "model")
    write_archive(tmp_path / "model", header | changes, arrays)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "model")


def test_a_missing_or_cut_file_gets_a_clear_message(tmp_path):
    path, content = tmp_path / "model", (FIXTURES / "model-v1.npz").read_bytes()
    with pytest.raises(InputError, match="Cannot read the model"):
        load_model(path)
    for length in (0, 10, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            load_model(path)
