import itertools

import numpy as np
import pytest

from hqnn_jax.errors import InputError
from hqnn_jax.experiments import Condition
from hqnn_jax.experiments.designs.search import AXES, configurations, configured
from hqnn_jax.models import SerialHybrid, published_shnn

BASE = Condition(SerialHybrid())


def grid(max_configs=None, seed=0, **axes):
    return configurations(BASE, axes, max_configs, seed)


def test_the_grid_is_the_product_whatever_the_order_of_the_axes():
    found, size = grid(lr=np.array([0.1, 0.2]), readout="first", n_qubits=range(2, 5))
    expected = itertools.product([2, 3, 4], ["first"], [0.1, 0.2])
    assert [tuple(settings.values()) for settings in found] == list(expected) and size == 6
    assert grid() == ([{}], 1)


def test_every_axis_reaches_its_place_and_the_rest_of_the_model_stays():
    circuit = {"n_qubits": 3, "n_layers": 4, "encoding": "iqp", "entangler": "brickwork", "readout": "all"}
    recipe = {"lr": 0.3, "batch_size": 7, "max_epochs": 9, "class_weight": "inverse", "focal_gamma": 0.5}
    recipe |= {"weight_decay": 0.01, "loss": "focal"}
    backend = {"diff_method": "parameter-shift", "shots": 50}
    assert set(circuit | recipe | backend) == set(AXES)
    condition = configured(Condition(published_shnn()), circuit | recipe | backend)
    model = condition.learner
    for part, settings in [(model.circuit, circuit), (condition.recipe, recipe), (model.backend, backend)]:
        assert {name: getattr(part, name) for name in settings} == settings
    assert (model.squash, model.circuit.init) == ("sigmoid", 0.1)


def test_repeated_values_count_once_and_a_mapping_is_one_value():
    assert grid(lr=[0.1, 0.1], class_weight=[None, "none"], focal_gamma=[2, 2.0])[1] == 1
    assert grid(class_weight={1: 5.0})[0] == [{"class_weight": {1: 5.0}}]


def test_a_sample_is_seeded_distinct_and_never_builds_the_grid():
    axes = dict.fromkeys(["focal_gamma", "batch_size", "max_epochs", "shots", "lr"], range(1, 1501))
    axes |= {"n_qubits": range(1, 51), "n_layers": range(1, 31)}
    sample, size = grid(20, **axes)
    assert size == 1500**6 > 2**63 and len({tuple(settings.values()) for settings in sample}) == 20
    small = {"n_layers": range(10), "lr": [0.1, 0.2]}
    assert grid(5, **small) == grid(5, **small) != grid(5, seed=1, **small)
    assert grid(99, **small) == grid(**small)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"n_layer": [1, 2]}, "Unknown axis 'n_layer'; did you mean 'n_layers'"),
        ({"entangler": ["ring", "brikwork"]}, "did you mean 'brickwork'"),
        ({"lr": [0.1, -1]}, "lr must be"),
        ({"n_qubits": [2.5]}, "whole number"),
        ({"shots": []}, "shots has none"),
        ({"n_layers": itertools.count()}, "n_layers has more"),
        ({"n_layers": range(10**12)}, "n_layers has more"),
        (dict.fromkeys(["n_qubits", "n_layers", "shots"], range(1, 1001)), "1,000,000,000 .* limit is 5,000"),
        ({"max_configs": 0}, "max_configs must be"),
    ],
)
def test_a_bad_grid_is_refused(axes, message):
    with pytest.raises(InputError, match=message):
        grid(**axes)
