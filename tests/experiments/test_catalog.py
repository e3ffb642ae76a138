"""The tables of controls and of loadable classes, through the paths that read them."""

import pytest
from sklearn.linear_model import LogisticRegression

from hqnn_jax import InputError, run_benchmark
from hqnn_jax.experiments import MatchedControl
from hqnn_jax.experiments.catalog import loadable_classes
from hqnn_jax.experiments.designs import rounds
from hqnn_jax.models import MLP, SerialHybrid, frozen_control, separable_control

HYBRID = SerialHybrid()


class Built(Exception):
    """Carries the experiment out of `run_benchmark` before anything trains."""


@pytest.fixture
def learners(monkeypatch):
    def stop(experiment, *args, **options):
        raise Built(experiment)

    def learners_of(controls):
        with pytest.raises(Built) as built:
            run_benchmark({"toy": ([[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1])}, HYBRID, controls=controls)
        return [(name, condition.learner) for name, condition in built.value.args[0].conditions.items()][1:]

    monkeypatch.setattr(rounds, "run", stop)
    return learners_of


def test_controls_by_name(learners):
    assert learners(["frozen", "matched", "separable"]) == [
        ("frozen", frozen_control(HYBRID)),
        ("control", MatchedControl(HYBRID)),
        ("separable", separable_control(HYBRID)),
    ]


def test_own_controls_are_functions_learners_or_names(learners):
    logistic = LogisticRegression()
    own = {"still": frozen_control, "mlp": MLP((3,)), "logistic": logistic, "equal": "matched"}
    assert learners(own) == list(
        (own | {"still": frozen_control(HYBRID), "equal": MatchedControl(HYBRID)}).items()
    )


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ({"hybrid": frozen_control}, "cannot be called 'hybrid'"),
        ([frozen_control], "Give your own control a name"),
        ({"mine": "frozn"}, "did you mean 'frozen'"),
        ({"mine": lambda hybrid: None}, "A learner is"),
        ({"mine": LogisticRegression}, "pass an instance"),
        ({}, "at least one control"),
    ],
)
def test_bad_controls_are_refused(learners, controls, message):
    with pytest.raises(InputError, match=message):
        learners(controls)


def test_no_two_loadable_classes_share_a_name():
    names = [item.__name__ for item in loadable_classes()]
    assert len(names) == len(set(names))
