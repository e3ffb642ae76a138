import dataclasses

import jax
import numpy as np
import optax
import pytest

from hqnn_jax.errors import InputError
from hqnn_jax.settings import describe, rebuild
from hqnn_jax.training import SPSA, Recipe
from hqnn_jax.training.recipe import as_recipe


def test_real_settings_are_leaves_and_sizes_are_static():
    structure = jax.tree.structure(Recipe(weight_decay=0, batch_size=256))
    other = Recipe(lr=1, weight_decay=np.float32(0.5), focal_gamma=0, batch_size=np.int64(256))
    assert jax.tree.structure(other) == structure != jax.tree.structure(Recipe(weight_decay=0, batch_size=8))
    assert {type(leaf) for leaf in jax.tree.leaves(Recipe(lr=1, weight_decay=0))} == {float}
    assert jax.tree.map(lambda leaf: leaf, Recipe(lr=0.3, patience=None)) == Recipe(lr=0.3, patience=None)


def test_a_recipe_survives_json():
    recipe = Recipe(class_weight={1: 3}, threshold_grid=np.array([0.9, 0.1]), optimizer=SPSA(n_directions=2))
    assert (recipe.class_weight, recipe.threshold_grid) == ((1.0, 3.0), (0.1, 0.9))
    assert rebuild(describe(recipe), [Recipe, SPSA]) == recipe
    assert hash(dataclasses.replace(recipe)) == hash(recipe)


def test_settings_and_a_recipe_are_the_same():
    assert as_recipe({"lr": 0.03}) == Recipe(lr=0.03) and as_recipe(None) == Recipe()
    with pytest.raises(InputError, match="did you mean 'max_epochs'"):
        as_recipe({"max_epoch": 3})


@pytest.mark.parametrize(
    ("metric", "task", "watched"),
    [
        *[(None, "binary", "loss"), ("mcc", "multiclass", "loss"), ("r2", "regression", "loss")],
        *[("f1", "binary", "f1"), ("brier", "binary", "brier"), ("mae", "regression", "mae")],
    ],
)
def test_stopping_watches_the_loss_unless_the_metric_is_another_than_the_usual(metric, task, watched):
    assert Recipe(metric=metric).watched == Recipe(metric=metric).for_task(task).watched == watched


@pytest.mark.parametrize(
    ("settings", "n_rows", "sizes"),
    [
        ({}, 30, (30, 2000, 200)),
        ({}, 1000, (125, 250, 25)),
        ({}, 32_768, (128, 20, 3)),
        ({}, 40_000, (1000, 50, 5)),
        ({"batch_size": 10}, 500, (10, 40, 4)),
        ({"patience": None, "max_epochs": 7}, 1000, (125, 7, None)),
    ],
)
def test_unset_sizes_follow_the_rows(settings, n_rows, sizes):
    sized = Recipe(**settings).for_rows(n_rows, n_made=10)
    assert (sized.batch_size, sized.max_epochs, sized.patience) == sizes
    assert sized.weight_decay == 1.5 / (n_rows - 10)
    assert jax.jit(Recipe(**settings).length)(n_rows) == Recipe(**settings).length(n_rows)


def test_for_task():
    assert Recipe().for_task("multiclass") == Recipe(loss="cross_entropy", monitor="loss")
    assert Recipe(lr=0.5).for_task("regression") == Recipe(lr=0.5, loss="squared_error", monitor="loss")
    assert Recipe(loss=optax.huber_loss).for_task("regression").loss is optax.huber_loss
    with pytest.raises(InputError, match="needs classes"):
        Recipe(monitor="f1").for_task("regression")
    with pytest.raises(InputError, match="for regression"):
        Recipe(loss="squared_error").for_task("binary")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr": -1}, "lr must be"),
        ({"lr": float("nan")}, "lr must be"),
        ({"lr": "0.1"}, "lr must be"),
        ({"batch_size": 0}, "batch_size"),
        ({"max_epochs": 2.5}, "max_epochs"),
        ({"max_epochs": 10**11}, "at most 1,000,000"),
        ({"patience": 0}, "patience"),
        ({"focal_alpha": 2}, "between 0 and 1"),
        ({"loss": "cross-entropy"}, "did you mean 'cross_entropy'"),
        ({"monitor": "pr_auc"}, "Unknown monitor"),
        ({"class_weight": "balance"}, "did you mean 'balanced'"),
        ({"class_weight": {"yes": 2}}, "class code"),
        ({"class_weight": [1, -1]}, "class weight"),
        ({"threshold_grid": []}, "at least one"),
        ({"threshold_grid": [50]}, "between 0 and 1"),
        ({"optimizer": "adamw"}, "Unknown optimizer"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Recipe(**settings)
