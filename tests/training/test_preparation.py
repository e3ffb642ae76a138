import jax
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from hqnn_jax.errors import InputError
from hqnn_jax.experiments import Condition, run
from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe, train_model
from tests.experiments.toys import experiment
from tests.training.samples import table


def test_the_key_seeds_a_random_transformer_unless_it_has_its_own_seed():
    X, y = table(80)

    def projection(key, **seed):
        parts = (X[:60], y[:60]), (X[60:], y[60:])
        step = GaussianRandomProjection(2, **seed)
        trained = train_model(MLP((2,)), Recipe(max_epochs=1), jax.random.key(key), *parts, preprocess=step)
        assert step.random_state == seed.get("random_state")
        return trained.preprocess[0].components_

    assert np.array_equal(projection(0), projection(0))
    assert not np.array_equal(projection(0), projection(1))
    own = GaussianRandomProjection(2, random_state=5).fit(X).components_
    assert np.array_equal(projection(0, random_state=5), own)


def test_a_run_refuses_a_preprocessing_that_changes_the_number_of_rows():
    resampling = make_pipeline(SMOTE(), StandardScaler())
    condition = Condition(LogisticRegression(), preprocess=resampling, oversample=False)
    with pytest.raises(InputError, match="it must keep every row"):
        run(experiment(conditions={"resampled": condition}))
