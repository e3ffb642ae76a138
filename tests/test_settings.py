import functools
import json

import numpy as np
import optax
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline

from hqnn_jax import InputError
from hqnn_jax.models import SETTINGS_CLASSES, published_shnn
from hqnn_jax.settings import describe, rebuild


def round_trip(value, known=()):
    return rebuild(json.loads(json.dumps(describe(value), allow_nan=False)), known)


def test_plain_values_keep_their_types():
    value = {1: (2.5, [None, True]), "class": {"object": "text"}, (0, 1): float("inf"), "n": np.int64(3)}
    assert round_trip(value) == value


def test_models_estimators_and_partial_functions_come_back():
    assert round_trip(published_shnn(), SETTINGS_CLASSES) == published_shnn()
    assert round_trip(make_pipeline(PCA(3)), [Pipeline, PCA])[0].n_components == 3
    assert round_trip(functools.partial(optax.sgd, momentum=0.9), [optax.sgd]).keywords == {"momentum": 0.9}


def test_only_known_names_are_built():
    with pytest.raises(InputError, match="never imported"):
        round_trip(PCA(3))


def test_objects_of_one_name_come_back_in_their_order():
    first, second = (lambda: 1), (lambda: 2)
    assert round_trip([first, second, first], [first, second]) == [first, second, first]
