import pickle

import numpy as np
import pytest

from hqnn_jax.errors import InputError, check_choice, check_count, unknown_name

CHOICES = ["ring", "strongly_entangling", "brick-wall"]


@pytest.mark.parametrize(
    "typed, meant",
    [("RING", "ring"), ("rign", "ring"), (" Strongly-Entangling", CHOICES[1]), ("brick_wall", "brick-wall")],
)
def test_an_unknown_name_gets_itself_its_nearest_match_and_every_choice(typed, meant):
    assert str(unknown_name("entangler", typed, CHOICES)) == (
        f"Unknown entangler {typed!r}; did you mean {meant!r}? "
        "The choices are 'ring', 'strongly_entangling', 'brick-wall'."
    )


@pytest.mark.parametrize("typed", ["zzz", None, 7])
def test_nothing_is_suggested_for_a_distant_name(typed):
    assert str(unknown_name("mode", typed, ["fast"])) == f"Unknown mode {typed!r}; the choices are 'fast'."


def test_an_unknown_name_is_a_value_error_and_a_key_error_that_prints_without_escapes():
    error = unknown_name("column", "it's", ["its"])
    assert isinstance(error, InputError) and isinstance(error, ValueError) and isinstance(error, KeyError)
    assert str(error).startswith("Unknown column \"it's\"; did you mean 'its'?")


def test_an_error_survives_the_trip_from_a_worker():
    error = unknown_name("entangler", "rign", CHOICES)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))


def test_check_choice_lists_the_choices_of_a_generator():
    check_choice("entangler", "ring", iter(CHOICES))
    with pytest.raises(InputError, match="'ring', 'strongly_entangling', 'brick-wall'"):
        check_choice("entangler", "rign", iter(CHOICES))


@pytest.mark.parametrize("value", [1, -2, 2.0, "2", True, None, float("nan")])
def test_check_count_takes_only_large_enough_whole_numbers(value):
    check_count("n_folds", np.int64(2), least=2)
    with pytest.raises(InputError, match=f"n_folds must be a whole number of at least 2, not {value!r}"):
        check_count("n_folds", value, least=2)
