import itertools

from hqnn_jax.experiments import Tuning
from hqnn_jax.experiments.spec.tuning import sample_grid


def test_a_whole_grid_is_the_product_of_its_axes():
    axes = {"b": [1, 2, 3], "a": "xy"}
    assert [tuple(point.values()) for point in sample_grid(axes, 9, 0)] == [
        *itertools.product(*axes.values())
    ]


def test_a_grid_past_a_machine_word_is_sampled_without_repeats():
    points = sample_grid(dict.fromkeys("abcdefgh", range(1000)), 5, 0)
    assert len({tuple(point.values()) for point in points}) == 5


def test_a_rerun_gets_the_trials_of_its_record():
    # Python's random.Random(0) samples the indices 3, 5 and 0 of 6.
    trials = Tuning(3, {"patience": [1, 2], "lr": [0.1, 0.2, 0.3]}).trials(["model"], 0)["model"]
    assert [tuple(trial.values()) for trial in trials] == [(0.1, 1), (0.1, 2), (0.3, 2)]
