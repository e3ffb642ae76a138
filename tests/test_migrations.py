from hqnn_jax import Condition
from hqnn_jax.experiments.spec.experiment import OldRules
from hqnn_jax.models import MLP
from hqnn_jax.settings import describe, rebuild
from hqnn_jax.settings.migrations import migrated
from hqnn_jax.training import Recipe

OLD = {"lr": 0.01, "batch_size": 256, "max_epochs": 100, "patience": 10, "loss": "focal", "monitor": "mcc"}


def ours(name, **arguments):
    return {"class": name, "package": "hqnn_jax", "arguments": arguments}


def test_an_old_condition_keeps_its_own_recipe_and_rules():
    own = describe({"t": {"batch_size": 96, "smooth_threshold": True}})
    recipe = ours("Recipe", **OLD, weight_decay=0.0)
    stored = ours("Condition", learner=describe(MLP()), recipe=recipe, oversample=True, recipe_by_dataset=own)
    condition = rebuild(migrated(stored, 1), [Condition, MLP, OldRules, Recipe])
    assert condition.recipe == Recipe(**OLD, weight_decay=0, averaging=None, smooth_threshold=False)
    assert (condition.recipe_for("t").batch_size, condition.recipe_for("t").smooths) == (96, True)
    assert not (condition.old_rules.redraw or condition.shares_shapes)


def test_a_new_description_and_a_users_namesake_stay_as_they_are():
    new, theirs = describe(Condition(MLP())), {"class": "Recipe", "package": "kitchen", "arguments": {}}
    assert migrated(new, 2) == new and migrated(theirs, 1) == theirs
    assert new["arguments"]["recipe"]["arguments"].keys() == Recipe.__dataclass_fields__.keys()
