from collections import Counter

from sklearn.linear_model import LogisticRegression

from hqnn_jax.experiments.running import schedule
from hqnn_jax.experiments.running.batching import MOST_PROGRAMS
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.models import MLP
from tests.experiments.toys import experiment, without_fits


def test_more_models_than_a_run_can_hold_are_each_compiled_once():
    modules = {f"width {width}": MLP((width,)) for width in range(1, MOST_PROGRAMS)}
    many = experiment(conditions={"logistic": LogisticRegression(), **modules})
    keys = [key for batch in schedule.batches(many, without_fits(many), tuning=False) for key in batch]
    assert Counter(key.condition for key in set(keys)) == dict.fromkeys(many.conditions, 4)
    assert len(keys) == len(set(keys))

    programs, compiled = Memo(MOST_PROGRAMS), Counter()
    for key in keys:
        for step in ("start", "advance", "score"):
            programs.get((key.condition, step), lambda key=key: compiled.update([key.condition]))
    assert set(compiled.values()) == {3}
